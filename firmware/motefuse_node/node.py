"""A node: reads its sensors each tick, and tells the broker what is due. With no rules, all of it."""

import json
import os

from motefuse_node import frame
from motefuse_node.channels import Channels, read
from motefuse_node.config import ONLINE, REPORT, RULES, STATUS
from motefuse_node.ruleset import Ruleset

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from motefuse_node.channels import Sensors
    from motefuse_node.config import Config
    from motefuse_node.mqtt import Client


class Node:
    def __init__(
        self, config: "Config", client: "Client", sensors: "Sensors", log: "Callable[[str], None]" = print
    ) -> None:
        self.channels: Channels | None = None
        self.health: Callable[[], dict[str, Any]] = dict
        self.on_rules: Callable[[bytes], None] = lambda payload: None
        self.has_news = False  # that the broker has not acknowledged
        self.boot = int.from_bytes(os.urandom(2), "big")
        self.sequence = 0
        self.muted_ticks = 0  # for which the channels' words are not to be trusted
        self._config = config
        self._client = client
        self._sensors = sensors
        self._log = log
        self._report_topic = config.topic(REPORT)
        self._frame = bytearray()
        self._readings: list[tuple[bytes, bytes]] = []
        self._due = self._reconnected = False
        client.on_connect = self._greet
        client.on_message = self._take_rules

    @property
    def period_ms(self) -> int:
        return self.channels.ruleset.period_ms if self.channels else self._config.raw_period_ms

    def tick(self) -> None:
        """Sample, and queue what is due. It touches no socket."""
        self._settle()
        if self.channels is None:
            self._readings = [
                (topic, _text(read(self._sensors, name))) for name, topic in self._config.raw_topics
            ]
            self.has_news = bool(self._readings)
        else:
            self.channels.sample(self._sensors)
            if self.channels.decide():
                self._due = self.has_news = True
            if self.muted_ticks:
                self.muted_ticks -= 1
        self.send()

    def send(self) -> None:
        """Queue what is due, if the client can take it now."""
        while self._readings and self._client.publish(*self._readings[-1]):
            self._readings.pop()
        channels = self.channels
        if channels and self._due and not self.muted_ticks:
            if self._reconnected and channels.has_passed_peak() and not self._publish(channels, True):
                return
            self._reconnected = False
            self._due = not self._publish(channels, False)
        self._settle()

    def report_again(self) -> None:
        if self.channels:
            self._due = self.has_news = True

    def use(self, ruleset: Ruleset, saved: "dict[str, Any] | None") -> None:
        channels, report = Channels(ruleset, saved), bytearray(frame.frame_bytes(ruleset.rules))
        # All is allocated by now, so running out of memory leaves the old rules whole.
        self.channels, self._frame, self._readings = channels, report, []
        self.muted_ticks = 1
        for name in ruleset.names:
            if name not in self._sensors:
                self._log(f"there is no sensor for the channel {name}, so it is unknown")

    def publish_status(self, refusal: "str | None" = None) -> None:
        """`rules` is how a node acknowledges them."""
        status = {
            "state": ONLINE.decode(),
            "rules": self.channels.ruleset.id if self.channels else None,
            "refused": refusal,
        }
        status.update(self.health())
        self._client.publish(self._config.topic(STATUS), json.dumps(status).encode(), True)

    def _publish(self, channels: Channels, late: bool) -> bool:
        ruleset = channels.ruleset
        frame.encode(
            self._frame,
            ruleset.id,
            self.boot,
            self.sequence,
            ruleset.rules,
            channels.peaks if late else channels.states,
        )
        if late:
            self._frame[0] |= frame.LATE
        if not self._client.publish(self._report_topic, bytes(self._frame)):
            return False
        self.sequence = (self.sequence + 1) & frame.COUNTER_MASK
        return True

    def _settle(self) -> None:
        if self.has_news and not (self._due or self._readings) and self._client.idle:
            self.has_news = False
            if self.channels:
                self.channels.confirm()

    def _greet(self) -> None:
        self.publish_status()
        self._client.subscribe(self._config.topic(RULES))
        # Reports may have been lost with the old connection.
        self._reconnected = True
        self.report_again()

    def _take_rules(self, payload: bytes, retained: bool) -> None:
        old = self.channels
        try:
            ruleset = Ruleset(payload)
            if old is None or ruleset.id != old.ruleset.id:
                self.use(ruleset, old.save() if old else None)
                self.on_rules(payload)
                self.publish_status()
        except (ValueError, MemoryError) as error:
            self._log(f"refused new rules: {error}")
            self.publish_status(str(error))
        # A head sends rules whenever it connects, and knows nothing of this node until it reports.
        if not retained:
            self.report_again()


def _text(reading: "float | None") -> bytes:
    return b"nan" if reading is None else str(reading).encode()
