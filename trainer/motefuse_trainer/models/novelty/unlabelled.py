"""Training on a log in which nobody has marked the events."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from msgspec.structs import replace

from motefuse.codes import ALARM
from motefuse.durations import duration
from motefuse.network import Network
from motefuse_node.rule import BIT, TRIPPED
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.dataset.timeline import lay_out
from motefuse_trainer.fitting.features import channel_words
from motefuse_trainer.logs.log import Log
from motefuse_trainer.models.job import Job
from motefuse_trainer.models.novelty.deviations import USUAL_SHIFT
from motefuse_trainer.models.novelty.fit import LEAST_COUNTED, USUAL_RATE, fit
from motefuse_trainer.progress import OnMessage
from motefuse_trainer.replay.metrics import EPISODE_GAP_TICKS
from motefuse_trainer.replay.network import replay
from motefuse_trainer.windows import runs, trailing_max

_CLEAR_TICKS = 2


def fit_unlabelled(job: Job, on_note: OnMessage) -> Network:
    dataset = job.dataset
    rate = job.goal.false_alarms_per_day or USUAL_RATE
    days = dataset.normal.sum() * dataset.site.period_seconds / 86_400
    if rate * days < LEAST_COUNTED:
        on_note(
            f"The log is too short to support {7 * rate:.2g} false alarms a week: it has "
            f"{duration(days * 86_400)}, and that takes {duration(LEAST_COUNTED / rate * 86_400)}. The "
            "thresholds are extrapolated, so expect more."
        )
    # Label the outliers as events, so that they widen neither the guards nor the thresholds.
    suspect = dataset.normal & ~job.deviations(USUAL_SHIFT).ordinary
    marked = dataclasses.replace(dataset, labels=np.where(suspect, np.int32(1), dataset.labels))
    network = fit(job.on(marked), USUAL_SHIFT, rate).network
    clear_ticks = min(_CLEAR_TICKS, dataset.site.heartbeat_ticks)
    return dataclasses.replace(network, policy=replace(network.policy, clear_ticks=clear_ticks))


def unusual_episodes(network: Network, dataset: Dataset, logs: Sequence[Log]) -> pl.DataFrame:
    """The network's alarms on its own training logs, as spans that `--events` reads."""
    fired = np.array(
        [
            channel_words(dataset, channel, rule) & (BIT | TRIPPED) != 0
            for channel, rule in enumerate(network.rules)
        ]
    )
    names = np.array(list(network.site.channels))
    frames = []
    for log, part in zip(logs, dataset.recordings, strict=True):
        alarm = replay(network, dataset.counts[:, part]).decisions == ALARM
        spans = runs(trailing_max(np.append(alarm, [False] * EPISODE_GAP_TICKS), EPISODE_GAP_TICKS + 1))
        # An episode began before its bit rose, and ended before the alarm did.
        spans -= [network.rules[0].rise_ticks - 1, EPISODE_GAP_TICKS + network.policy.clear_ticks]
        spans = np.maximum.accumulate(spans.clip(0), axis=1)
        rows = (np.searchsorted(lay_out(log, network.site).row_ticks, spans, "right") - 1).clip(0)
        # Text that starts with a word, or with ./, is never taken for a spreadsheet's formula.
        notes = [
            "unusual " + ", ".join(names[fired[:, part][:, first : last + 1].any(axis=1)])
            for first, last in spans
        ]
        frame = pl.DataFrame(
            {"start": log.time_column(log.times[rows[:, 0]]), "end": log.time_column(log.times[rows[:, 1]])}
        ).with_columns(note=pl.Series(notes, dtype=pl.String))
        frames.append(frame.with_columns(log=pl.lit(f"./{Path(log.name).name}")) if logs[1:] else frame)
    return pl.concat(frames, how="vertical_relaxed")
