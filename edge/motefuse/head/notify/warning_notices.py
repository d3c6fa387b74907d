"""One notice of each new warning. They go in few and small batches, so that no alarm waits behind them."""

import math

from motefuse.head.clock import Clock
from motefuse.head.health.monitor import HealthMonitor
from motefuse.head.notify.sender import NoticeSender
from motefuse.head.notify.wording import many_warnings_text, warnings_text

_BETWEEN_SECONDS = 60.0
_MOST_CLUSTERS = 3  # with more than this at once, one notice stands for all


class WarningNotices:
    def __init__(self, sender: NoticeSender, monitor: HealthMonitor, clock: Clock) -> None:
        self._sender, self._monitor, self._clock = sender, monitor, clock
        self._due = -math.inf

    def send_due(self) -> None:
        """Call this inside the state's `one_write`."""
        if self._clock.monotonic() < self._due or not (untold := self._monitor.take_untold()):
            return
        self._due, now = self._clock.monotonic() + _BETWEEN_SECONDS, self._clock.time()
        if len(untold) > _MOST_CLUSTERS:
            text = many_warnings_text({cluster.name: warnings for cluster, warnings in untold.items()})
            self._sender.send("warning", None, now, text)
            return
        for cluster, warnings in untold.items():
            nodes = {one.node for one in warnings if one.kind in ("dead", "sensor")}
            site = cluster.running.site
            channels = [name for name in cluster.running.missing() if site.channels[name].node in nodes]
            text = warnings_text(cluster.name, warnings)
            self._sender.send("warning", cluster, now, text, channels, channels=channels, warnings=warnings)
