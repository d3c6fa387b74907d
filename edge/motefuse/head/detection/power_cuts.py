"""How long a node was without power, which a board with no wall clock cannot know by itself.

Every doubt shortens the answer, because a node that forgets its baselines too soon could hide an event.
"""

from motefuse.head.storage.history_state import HistoryState
from motefuse.site.node_clock import CLOCK_ERROR


class PowerCuts:
    def __init__(self) -> None:
        self._started = 0  # the history's tick when the head started
        self._heard_before: dict[tuple[str, int], tuple[int, int]] = {}

    def restore(self, history: HistoryState, down_ticks: int) -> None:
        """The history does not count the `down_ticks` in which the head itself was off."""
        self._started = history.tick + 1
        self._heard_before = {
            key: (heard - down_ticks, tick) for key, (heard, tick) in _last_heard(history).items()
        }

    def last_running(self, history: HistoryState, node: str, boot: int, last_tick: int) -> int | None:
        """The head's latest tick for this boot's `last_tick`, or None if the head cannot place that."""
        since_start = {key: one for key, one in _last_heard(history).items() if one[0] >= self._started}
        if (found := (self._heard_before | since_start).get((node, boot))) is None:
            return None
        heard, tick = found
        return heard + round(max(0, last_tick - tick) * (1 + CLOCK_ERROR))


def _last_heard(history: HistoryState) -> dict[tuple[str, int], tuple[int, int]]:
    """By node and boot, the head's tick and the node's at the latest report."""
    return {
        (node, stream.boot): (stream.heard, stream.tick)
        for node, streams in history.streams.items()
        for stream in sorted(streams, key=lambda one: one.heard)
    }
