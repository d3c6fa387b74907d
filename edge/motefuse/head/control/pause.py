"""Pausing a cluster or one of its channels for a time."""

import logging
import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from motefuse.errors import MotefuseError, suggest
from motefuse.head.control.countdown import Countdown
from motefuse.head.detection.cluster import Cores
from motefuse.head.detection.detector import Verdict
from motefuse.head.storage.batch_writer import Scribe
from motefuse.head.storage.state_db import Pauses, Store
from motefuse.recordings import Pause

_log = logging.getLogger(__name__)


class Pausing:
    """An empty name stands for every channel."""

    def __init__(self, store: Store, scribe: Scribe, cores: Cores, clusters: Sequence[str]) -> None:
        self.on_verdict: Callable[[Verdict], None] = lambda verdict: None
        self.on_fresh_start: Callable[[int], None] = lambda cluster: None
        self.pauses = [store.pauses.get(name) or Pauses() for name in clusters]
        self._store, self._scribe, self._cores, self._names = store, scribe, cores, clusters
        self._countdown = Countdown[tuple[int, str]](cores.bundles[0].network.site.period_seconds)
        for cluster, name in enumerate(clusters):
            if name in store.pauses:
                self._apply(cluster)
            for span in self.pauses[cluster].spans.values():
                self._countdown.start((cluster, span.channel), span.start, span.end)

    def pause(self, cluster: int, channel: str, seconds: float) -> None:
        """Pausing again moves the end."""
        self._check(cluster, channel)
        spans, now = self.pauses[cluster].spans, time.time()
        span = spans[channel] = Pause(
            spans[channel].start if channel in spans else now, now + seconds, channel
        )
        self._countdown.start((cluster, channel), now, span.end)
        self._save(cluster, span)
        _log.info(
            "Cluster %s: %r is paused for %g s.", self._names[cluster], channel or "everything", seconds
        )

    def resume(self, cluster: int, channel: str) -> None:
        spans = self.pauses[cluster].spans
        if channel not in spans:
            self._check(cluster, channel)
        if channel and "" in spans:
            raise MotefuseError("The whole cluster is paused. Resume it by naming no channel.")
        for name in [name for name in spans if name == channel or not channel]:
            self._end(cluster, name)

    def tick(self) -> None:
        for cluster, channel in self._countdown.tick():
            self._end(cluster, channel)

    def _check(self, cluster: int, channel: str) -> None:
        if channel and channel not in (channels := self._cores.channels(cluster)):
            raise MotefuseError(f"There is no channel {channel!r}. {suggest(channel, channels)}")

    def _end(self, cluster: int, channel: str) -> None:
        pauses, channels = self.pauses[cluster], self._cores.channels(cluster)
        before, span = set(self._cores.paused(cluster)), pauses.spans.pop(channel)
        self._countdown.ticks.pop((cluster, channel), None)
        numbers = {node: max(own.values()) + 1 for node, own in pauses.fresh.items()}
        for name in () if "" in pauses.spans else (before - pauses.spans.keys()) & channels.keys():
            if not channels[name].is_foreign:
                node = channels[name].node
                pauses.fresh.setdefault(node, {})[name] = numbers.get(node, 1)
        self._save(cluster, replace(span, end=max(span.start, time.time())))
        self.on_fresh_start(cluster)
        _log.info("Cluster %s: %r is no longer paused.", self._names[cluster], channel or "everything")

    def _save(self, cluster: int, span: Pause) -> None:
        self._store.save_pauses(self._names[cluster], self.pauses[cluster])
        self._scribe.note(cluster, span)
        self._apply(cluster)

    def _apply(self, cluster: int) -> None:
        pauses = self.pauses[cluster]
        if verdict := self._cores.pause(cluster, set(pauses.spans), pauses.fresh):
            self.on_verdict(verdict)
