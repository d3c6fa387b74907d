"""A node: reads its sensors each tick, and tells the broker what is due. With no rules, all of it."""

import json
import os

from motefuse_node import frame
from motefuse_node.channels import Channels
from motefuse_node.config import ONLINE, REPORT, RULES, STATUS, UPLOAD, record_topic
from motefuse_node.recorder import Recorder
from motefuse_node.ruleset import load_rules

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

    from motefuse_node.config import Config
    from motefuse_node.mqtt import Client
    from motefuse_node.ruleset import Ruleset

    # By channel name. A sensor fails by returning None or NaN, or by raising.
    Sensors = Mapping[str, Callable[[], float | None]]

_MOST_SIGNAL_BYTES = 32


class Node:
    def __init__(
        self, config: "Config", client: "Client", sensors: "Sensors", log: "Callable[[str], None]" = print
    ) -> None:
        self.sets: list[Channels] = []  # under the rules in force, and during a push under the next too
        self.recorder: Recorder | None = None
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
        self._readings: dict[str, float | None] = {}
        self._raw: list[tuple[bytes, bytes]] = []
        self._signal = b""
        self._reconnected = False
        client.on_connect = self._greet
        client.on_message = self._take

    @property
    def channels(self) -> "Channels | None":
        return self.sets[0] if self.sets else None

    @property
    def period_ms(self) -> int:
        return self.sets[0].ruleset.period_ms if self.sets else self._config.raw_period_ms

    def tick(self) -> None:
        """Sample, and queue what is due. It touches no socket."""
        self._settle()
        if self.recorder is None:
            self._raw = [(topic, _text(read(self._sensors, name))) for name, topic in self._config.raw_topics]
            self.has_news = bool(self._raw)
        else:
            for name in self._readings:
                self._readings[name] = read(self._sensors, name)
            for channels in self.sets:
                channels.sample(self._readings)
                if channels.decide() or channels.due:
                    channels.due = self.has_news = True
            self.recorder.add(self._readings)
            self.has_news |= self.recorder.due
            if self.muted_ticks:
                self.muted_ticks -= 1
        if self.has_news:
            self.send()

    def send(self) -> None:
        """Queue what is due, if the client can take it now."""
        while self._raw and self._client.publish(*self._raw[-1]):
            self._raw.pop()
        if self.recorder and not self.muted_ticks:
            for channels in self.sets:
                if channels.due and channels.sampled:
                    if self._reconnected and channels.has_passed_peak() and not self._publish(channels, True):
                        return
                    channels.due = not self._publish(channels, False)
                    self._reconnected &= channels is not self.sets[-1]
            if self.recorder.due and self._client.connected:
                self._upload(self.recorder)
        self._settle()

    def report_again(self) -> None:
        for channels in self.sets:
            channels.due = self.has_news = True

    def use(self, rulesets: "list[Ruleset]", saved: "list[dict[str, Any]]") -> None:
        sets = [self._under(ruleset, saved) for ruleset in rulesets]
        readings = {name: None for channels in sets for name in channels.ruleset.names}
        recorder, first = self.recorder, sets[0].ruleset
        if recorder is None or recorder.settings != (first.names, first.recorder_ticks, first.upload_ticks):
            recorder = Recorder(first.names, first.recorder_ticks, first.upload_ticks)
            recorder.hear(self._signal or (self.recorder.signal if self.recorder else b""))
        # All is allocated by now, so running out of memory leaves the old rules whole.
        self.sets, self.recorder, self._readings, self._raw = sets, recorder, dict(readings), []
        if not sets[0].sampled:
            self.muted_ticks = max(1, self.muted_ticks)
        for name in readings:
            if name not in self._sensors:
                self._log(f"there is no sensor for the channel {name}, so it is unknown")

    def publish_status(self, refusal: "str | None" = None) -> None:
        """`rules` is how a node acknowledges them."""
        status = {
            "state": ONLINE.decode(),
            "rules": self.sets[0].ruleset.id if self.sets else None,
            "refused": refusal,
        }
        status.update(self.health())
        self._client.publish(self._config.topic(STATUS), json.dumps(status).encode(), True)

    def _under(self, ruleset: "Ruleset", saved: "list[dict[str, Any]]") -> Channels:
        for channels in self.sets:
            if (channels.ruleset.id, channels.ruleset.fresh) == (ruleset.id, ruleset.fresh):
                return channels
        nearest = [one for one in saved if one["rules"] == ruleset.id] or saved
        return Channels(ruleset, nearest[0] if nearest else None)

    def _publish(self, channels: Channels, late: bool) -> bool:
        if not self._client.publish(
            self._report_topic, bytes(channels.report(self.boot, self.sequence, late))
        ):
            return False
        self.sequence = (self.sequence + 1) & frame.COUNTER_MASK
        return True

    def _upload(self, recorder: Recorder) -> None:
        try:
            if self._client.publish(self._config.topic(UPLOAD), recorder.upload()):
                recorder.mark_sent()
        except MemoryError:
            self._log("too little memory for an upload; lower recorder_ticks")
            recorder.mark_sent()

    def _settle(self) -> None:
        if not (self.has_news and self._client.idle) or self._raw or (self.recorder and self.recorder.due):
            return
        for channels in self.sets:
            if channels.due and (channels.sampled or self.muted_ticks):
                return
        self.has_news = False
        for channels in self.sets:
            channels.confirm()
        if self.recorder:
            self.recorder.confirm()

    def _greet(self) -> None:
        self.publish_status()
        self._client.subscribe(self._config.topic(RULES))
        self._client.subscribe(record_topic(self._config.cluster).encode())
        # Reports may have been lost with the old connection.
        self._reconnected = True
        self.report_again()
        if self.recorder:
            self.recorder.send_again()

    def _take(self, topic: bytes, payload: bytes, retained: bool) -> None:
        if topic == self._config.topic(RULES):
            self._take_rules(payload, retained)
        elif len(payload) <= _MOST_SIGNAL_BYTES and all(byte < 128 for byte in payload):
            self._signal = payload
            if self.recorder:
                self.recorder.hear(payload)

    def _take_rules(self, payload: bytes, retained: bool) -> None:
        try:
            rulesets = load_rules(payload)
            held = [(channels.ruleset.id, channels.ruleset.fresh) for channels in self.sets]
            if held != [(ruleset.id, ruleset.fresh) for ruleset in rulesets]:
                self.use(rulesets, [channels.save() for channels in self.sets])
                self.on_rules(payload)
                self.publish_status()
        except (ValueError, MemoryError) as error:
            self._log(f"refused new rules: {error}")
            self.publish_status(str(error) or "too little memory")
        # A head sends rules whenever it connects, and knows nothing of this node until it reports.
        if not retained:
            self.report_again()


def read(sensors: "Sensors", name: str) -> "float | None":
    try:
        reading = sensors[name]()
        return None if reading is None else reading + 0  # refuses text, and makes a number of a bool
    except Exception:  # noqa: BLE001 (drivers raise anything, and the other channels must go on)
        return None


def _text(reading: "float | None") -> bytes:
    return b"nan" if reading is None else str(reading).encode()
