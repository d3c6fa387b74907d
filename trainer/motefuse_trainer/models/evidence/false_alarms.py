"""Finding, with no labels, the level of evidence that a log passes no more often than a given rate."""

import numpy as np

from motefuse.arrays import Flags, Floats, Ints
from motefuse.durations import duration
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.progress import OnMessage
from motefuse_trainer.replay.matching import EPISODE_GAP_TICKS
from motefuse_trainer.windows import runs, trailing_max

USUAL_RATE = 1 / 7  # false alarms a day
LEAST_COUNTED = 3  # a log that should hold fewer false alarms than this cannot show their rate
_MARGIN = 0.7  # aim for this share of the allowed rate, as later data deviates more
_MOST_ALARMED = 0.1  # of the time; counting episodes alone would pass an alarm that never ends
_TAIL_PEAKS = 12


def allowed_alarms(dataset: Dataset, per_day: float, on_note: OnMessage) -> float:
    """How many false alarms the log may hold. Gives a note if they are too few to count."""
    days = dataset.normal.sum() * dataset.site.period_seconds / 86_400
    if _MARGIN * per_day * days < LEAST_COUNTED:
        needed = duration(LEAST_COUNTED / _MARGIN / per_day * 86_400)
        on_note(
            f"The log is too short to support {7 * per_day:.2g} false alarms a week: it has "
            f"{duration(days * 86_400)}, and that takes {needed}. The thresholds are extrapolated, so expect "
            "more."
        )
    return float(_MARGIN * per_day * days)


def counted_level(total: Ints, ordinary: Flags, allowed: float) -> int:
    """The lowest level that `total` passes in at most `allowed` episodes of ordinary time."""
    low, high = 0, int(total[ordinary].max(initial=0))
    while low < high:
        middle = (low + high) // 2
        alarm = ordinary & (total > middle)
        quiet = len(_episodes(alarm)) <= allowed and alarm.mean() < _MOST_ALARMED
        low, high = (low, middle) if quiet else (middle + 1, high)
    return low


def extrapolated_level(total: Ints, ordinary: Flags, allowed: float) -> float:
    """The same for a fraction of an episode, from an exponential tail through the highest peaks."""
    usable = np.where(ordinary, total, 0)
    peaks: Floats = np.sort([0.0, *(usable[start:end].max() for start, end in _episodes(usable > 0))])
    base, *highest = peaks[-_TAIL_PEAKS - 1 :]
    return float(base + (np.mean(highest) - base) * np.log(len(highest) / allowed)) if highest else 0.0


def _episodes(alarm: Flags) -> list[list[int]]:
    return list(runs(trailing_max(alarm, EPISODE_GAP_TICKS + 1)).tolist())
