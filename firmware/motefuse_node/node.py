"""A node: reads its sensors each tick, applies its rules, and hands its reports to the MQTT client."""

import os
from array import array

from motefuse_node import frame
from motefuse_node.config import ONLINE, REPORT, RULES, STATUS
from motefuse_node.rule import FAILED, STATE_SIZE, TRIPPED, WORD, step_node, to_counts
from motefuse_node.ruleset import Ruleset

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from motefuse_node.config import Config
    from motefuse_node.mqtt import Client

    # By channel name. A sensor fails by returning None or NaN, or by raising.
    Sensors = Mapping[str, Callable[[], float | None]]


class Node:
    def __init__(
        self, config: "Config", client: "Client", sensors: "Sensors", log: "Callable[[str], None]" = print
    ) -> None:
        self.ruleset: Ruleset | None = None
        self._config = config
        self._client = client
        self._sensors = sensors
        self._log = log
        self._report_topic = config.topic(REPORT)
        self._states: list[array[int]] = []
        self._counts = array("i")
        self._frame = bytearray()
        self._boot = int.from_bytes(os.urandom(2), "big")
        self._sequence = 0
        self._quiet_ticks = 0
        client.on_connect = self._greet
        client.on_message = self._take_rules

    def tick(self) -> None:
        """Sample, and queue a report if one is due. It touches no socket."""
        ruleset = self.ruleset
        if ruleset is None:
            return
        counts = self._counts
        for channel in range(len(counts)):
            try:
                reading = self._sensors[ruleset.names[channel]]()
                counts[channel] = (
                    FAILED if reading is None else to_counts(reading, ruleset.resolutions[channel])
                )
            except Exception:  # noqa: BLE001 (drivers raise anything, and the other channels must go on)
                counts[channel] = FAILED
        self._quiet_ticks = step_node(
            ruleset.rules, self._states, counts, self._quiet_ticks, ruleset.heartbeat_ticks
        )
        if self._quiet_ticks == 0:
            frame.encode(self._frame, ruleset.id, self._boot, self._sequence, ruleset.rules, self._states)
            if self._client.publish(self._report_topic, bytes(self._frame)):
                self._sequence = (self._sequence + 1) & frame.COUNTER_MASK
            else:
                self.report_at_next_tick()

    def report_at_next_tick(self) -> None:
        if self.ruleset is not None:
            self._quiet_ticks = self.ruleset.heartbeat_ticks

    def _greet(self) -> None:
        self._client.publish(self._config.topic(STATUS), ONLINE, True)
        self._client.subscribe(self._config.topic(RULES))
        # The last report may have been lost with the old connection.
        self.report_at_next_tick()

    def _take_rules(self, topic: bytes, payload: bytes) -> None:
        try:
            ruleset = Ruleset(payload)
            if self.ruleset is None or ruleset.id != self.ruleset.id:
                self._apply(ruleset)
        except (ValueError, MemoryError) as error:
            self._log(f"refused new rules: {error}")
        # A head sends rules whenever it connects, and knows nothing of this node until it reports.
        self.report_at_next_tick()

    def _apply(self, ruleset: Ruleset) -> None:
        """A channel keeps its baseline and its alarms for as long as its counts mean the same."""
        old = self.ruleset
        kept = dict(zip(zip(old.names, old.resolutions), self._states)) if old else {}
        states = [
            array("i", kept.get(key, [0] * STATE_SIZE)) for key in zip(ruleset.names, ruleset.resolutions)
        ]
        for state in states:
            state[WORD] &= TRIPPED
        counts = array("i", [FAILED] * len(states))
        report = bytearray(frame.frame_bytes(ruleset.rules))
        # All is allocated by now, so running out of memory leaves the old rules whole.
        self.ruleset, self._states, self._counts, self._frame = ruleset, states, counts, report
        for name in ruleset.names:
            if name not in self._sensors:
                self._log(f"there is no sensor for the channel {name}, so it is unknown")
