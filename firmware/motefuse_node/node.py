"""A node: it reads its sensors each tick, and sends what is due. With no rules, it sends every reading.

It reads no clock, file or random number, and reaches the network only through its transport.
`lorawan.node` replaces the methods that deliver.
"""

from motefuse_node import frame
from motefuse_node.backlog import RECEIPT_MS
from motefuse_node.channels import Channels
from motefuse_node.config import as_reading
from motefuse_node.outbox import Outbox
from motefuse_node.recorder import Recorder
from motefuse_node.rule.fields import WORD
from motefuse_node.rule.word import KNOWN
from motefuse_node.ruleset import load_rules

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Mapping
    from typing import Any

    from motefuse_node.backlog import Backlog
    from motefuse_node.faults import Faults
    from motefuse_node.outputs.control import Outputs
    from motefuse_node.rewiring import Rewiring
    from motefuse_node.ruleset import Ruleset
    from motefuse_node.transport import Transport

    # By channel name. A sensor fails by returning None, NaN or a no-data code, or by raising.
    # If the mapping has a `measure`, as `drivers.Sensors` does, each tick calls that first.
    Sensors = Mapping[str, Callable[[], float | str | None]]

_MAX_SIGNAL_BYTES = 32
# After this long from its boot, a node no longer starts afresh for the power cut, as an event may have begun.
_OUTAGE_ANSWER_MS, _OUTAGE_ANSWER_TICKS = 600_000, 5


class Node:
    def __init__(
        self,
        transport: "Transport",
        sensors: "Sensors",
        boot: int,
        raw_period_ms: int = 60_000,
        log: "Callable[[str], None]" = print,
    ) -> None:
        """`boot` is a 16-bit number that differs from the last boot's. Rules replace `raw_period_ms`."""
        self.sets: list[Channels] = []  # one for the rules in force, and during a push one for the next
        self.recorder: Recorder | None = None  # None until there are rules
        self.outbox = Outbox(boot)
        self.health: Callable[[], dict[str, Any]] = dict  # gives more fields for the status
        self.store_rules: Callable[[bytes], None] = lambda payload: None
        self.outputs: Outputs | None = None
        # Called with the outputs that rules give. It sets `outputs`, or raises ValueError to refuse them.
        self.prepare_outputs: Callable[[dict[str, Any]], None] = lambda settings: None
        self.safe_mode = False  # in which it has no sensors, and takes none from its rules
        self.take_update: Callable[[bytes], None] = lambda message: None
        self.confirmed_boot: int | None = None  # the head has heard this boot, which is an update's trial
        self._transport = transport
        self._sensors = self._flashed_sensors = sensors
        self._raw_period_ms = raw_period_ms
        self._log = log
        self._readings: dict[str, float | None] = {}
        self._record_signal = b""
        self._faults: Faults | None = None  # None until a sensor raises
        self._refusal: str | None = None  # as in the last status
        self._has_ticked = False
        transport.attach(self)

    @property
    def channels(self) -> "Channels | None":
        return self.sets[0] if self.sets else None

    @property
    def period_ms(self) -> int:
        return self.sets[0].ruleset.period_ms if self.sets else self._raw_period_ms

    def tick(self, missed_ticks: int = 0) -> None:
        """Read the sensors, and queue what is due. It never waits for the network."""
        outbox = self.outbox
        outbox.tick += 1 + missed_ticks
        if outbox.ran_until and outbox.tick > max(_OUTAGE_ANSWER_TICKS, _OUTAGE_ANSWER_MS // self.period_ms):
            outbox.ran_until = None
        if self.recorder is None:
            self._measure(self._sensors)
            outbox.readings = [(name, read(self._sensors, name, self._note_fault)) for name in self._sensors]
            outbox.pending = bool(outbox.readings)
        else:
            self._measure(self._readings)
            note_fault = self._note_fault
            for name in self._readings:
                self._readings[name] = read(self._sensors, name, note_fault)
            self._wait_for_receipts(self.recorder)
            for place in range(len(self.sets)):
                if missed_ticks:
                    self.sets[place].count_silence(missed_ticks)
                self._apply_rules(self.sets[place], outbox.backlogs[place])
            self.recorder.add(self._readings, outbox.tick)
            outbox.pending |= self.recorder.due
            if outbox.muted_ticks:
                outbox.muted_ticks -= 1
        self._has_ticked = True
        self.send()
        if self._faults:
            self._faults.forget_old(outbox.tick, self.period_ms)
            # This is never pending, so it wakes no radio. The next connection has a status anyway.
            if self._faults.changed and self._transport.connected:
                self.repeat_status()

    def send(self, waited_seconds: int = 0) -> None:
        """Queue as much of what is due as the transport can take now, this long after the last tick."""
        status_is_due = self.outputs and self.outputs.step(self.channels)
        if self.outbox.pending:
            self._send_pending(waited_seconds)
        if status_is_due:
            self.repeat_status()

    def _send_pending(self, waited_seconds: int) -> None:
        outbox, transport = self.outbox, self._transport
        while outbox.readings and transport.send_reading(*outbox.readings[-1]):
            outbox.readings.pop()
        unsent = bool(outbox.readings)
        if self.recorder:
            unsent = not (
                transport.connected
                and not outbox.muted_ticks
                and self._send_due(self.recorder, waited_seconds)
            )
        outbox.pending = unsent or not transport.idle

    def report_again(self) -> None:
        """Report the present words, and send everything that the head has not confirmed."""
        for backlog in self.outbox.every_backlog():
            backlog.send_again()
        if self.recorder:
            self.recorder.send_again()
            self.outbox.pending = True

    def awaits_receipt(self) -> bool:
        waiting = [backlog for backlog in self.outbox.every_backlog() if backlog.urgent_tick >= 0]
        return bool(waiting or (self.recorder and self.recorder.unconfirmed))

    def needs_ram(self) -> bool:
        """Whether a deep sleep would lose something that no snapshot has."""
        return False

    def use_rules(self, rulesets: "list[Ruleset]", saved: "list[dict[str, Any]]") -> None:
        """Put rules in force. The channels carry on from `saved`, a list of what `Channels.save` gave.

        Raises ValueError if their wiring cannot be set up.
        """
        for one in self.sets:  # rules that are running already stay as they are
            rulesets = [one.ruleset if _version(one.ruleset) == _version(new) else new for new in rulesets]
        rewiring = self._rewiring_for(rulesets, saved)
        sets = [self._channels_for(ruleset, saved, rewiring) for ruleset in rulesets]
        keys = rewiring.keys if rewiring else [ruleset.names for ruleset in rulesets]
        readings: dict[str, float | None] = {}
        for one, own in zip(sets, keys):
            for name, key, old_key in zip(one.ruleset.names, own, one.keys):
                if name in one.ruleset.measured:
                    readings[key] = self._readings.get(old_key) if one.sampled else readings.get(key)
        recorder, first = self.recorder, sets[0].ruleset
        settings = (first.measured, first.recorder_ticks, first.upload_ticks)
        # The head takes an upload to be in the present units, so readings in other units are forgotten.
        has_new_unit = rewiring and self.sets and rewiring.changes_a_unit(self.sets[0], sets[0])
        if recorder is None or recorder.settings != settings or has_new_unit:
            recorder = Recorder(*settings)
            recorder.unconfirmed = self.recorder.unconfirmed if self.recorder and not has_new_unit else None
            recorder.set_signal(self._record_signal or (self.recorder.signal if self.recorder else b""))
        if rewiring:
            rewiring.try_sensors()
            rewiring.finish()
            self._sensors = rewiring.sensors
        # The rules have not changed up to here, so running out of memory leaves the old ones whole.
        for one, own in zip(sets, keys):
            one.keys = own
        if self.outputs:
            self.outputs.use_rules(sets, not self.sets)
        self.outbox.use_rules([ruleset.id for ruleset in rulesets])
        self.sets, self.recorder, self._readings, self.outbox.readings = sets, recorder, readings, []
        if not sets[0].sampled:
            self.outbox.mute(1)
        for name in readings:
            if name not in self._sensors:
                self._log(f"there is no sensor for the channel {name}, so it is unknown")

    def send_status(self, refusal: "str | None" = None) -> None:
        self._refusal = refusal
        if self._transport.send_status(self._status(refusal)) and self._faults:
            self._faults.changed = False

    def repeat_status(self) -> None:
        self.send_status(self._refusal)

    def fault_reasons(self) -> "dict[str, str]":
        return self._faults.reasons if self._faults else {}

    def on_update(self, message: bytes) -> None:
        self.take_update(message)

    def on_connect(self) -> None:
        if self.outputs:
            self.outputs.on_connect()
        self.send_status()
        if not self.outbox.left_in_order:
            self.report_again()  # messages may have been lost with the old connection
        self.outbox.left_in_order = False

    def on_rules(self, payload: bytes, replayed: bool) -> None:
        try:
            rulesets = load_rules(payload, [channels.ruleset for channels in self.sets])
            in_force = [_version(channels.ruleset) for channels in self.sets]
            if in_force != [_version(ruleset) for ruleset in rulesets]:
                # A second set is copied only if it has to start afresh, as a copy takes much memory.
                afresh = any(fresh != rulesets[0].fresh for _, fresh in in_force)
                self.use_rules(rulesets, [one.save() for one in (self.sets if afresh else self.sets[:1])])
                self.store_rules(payload)
                self.send_status()
        except (ValueError, MemoryError, KeyError, TypeError, AttributeError) as error:
            self._log(f"refused new rules: {error}")
            self.send_status(str(error) or "too little memory")
        # A head sends rules whenever it connects, and knows nothing of this node until it reports.
        if not replayed:
            self.report_again()

    def on_receipt(self, receipt: "dict[str, Any]") -> None:
        try:
            if "token" in receipt:
                if self.outputs:
                    self.outputs.take_command(receipt)
            elif "rules" in receipt:
                self.outbox.take_receipt(receipt["rules"], receipt["boot"], receipt["tick"], receipt["gap"])
            elif "trial" in receipt:
                self.confirmed_boot = receipt["trial"]
            elif "off_ticks" in receipt:
                self._take_outage([receipt["boot"], receipt["tick"]], receipt["off_ticks"])
            elif self.recorder and receipt["boot"] == self.outbox.boot:
                self.recorder.take_receipt(receipt["tick"])
                self.outbox.pending |= self.recorder.due
        except (KeyError, TypeError):
            self._log("ignored a receipt that lacks a field")

    def on_read(self) -> None:
        """Report the last tick's readings. Reading a latch or a counter now would change the next tick."""
        if self.outbox.backlogs:
            self.outbox.backlogs[0].send_again()
            self.outbox.pending = True

    def on_record_signal(self, signal: bytes) -> None:
        # The signal is saved as text before a deep sleep, so it must be short and in ASCII.
        if len(signal) <= _MAX_SIGNAL_BYTES and all(byte < 128 for byte in signal):
            self._record_signal = signal
            if self.recorder:
                self.recorder.set_signal(signal)

    def _status(self, refusal: "str | None") -> "dict[str, Any]":
        """The id in `rules` tells the head which rules the node has taken."""
        status: dict[str, Any] = {"rules": self.sets[0].ruleset.id if self.sets else None, "refused": refusal}
        if self.outbox.ran_until:
            status["ran_until"] = self.outbox.ran_until
        if self._faults and self._faults.reasons:
            status["faults"] = dict(self._faults.reasons)
        status.update(self.health())
        if self.outputs:
            self.outputs.add_status(status)
        return status

    def _measure(self, names: "Collection[str]") -> None:
        if measure := getattr(self._sensors, "measure", None):
            measure(names, self.period_ms)

    def _note_fault(self, name: str, error: Exception) -> None:
        if self._faults is None:
            from motefuse_node.faults import Faults

            self._faults = Faults()
        reason = self._faults.add(name, error, self.outbox.tick)
        if reason and not self._failed_before_sleep(name):
            self._log(f"the channel {name} failed: {reason}")

    def _failed_before_sleep(self, name: str) -> bool:
        """Whether this tick is the first after a deep sleep, and the channel was unknown before it."""
        channels = self.channels
        if self._has_ticked or self.outbox.tick == 1 or not channels or name not in channels.ruleset.names:
            return False
        return not channels.states[channels.ruleset.names.index(name)][WORD] & KNOWN

    def _take_outage(self, ran_until: "list[int]", ticks_since: int) -> None:
        """The head has timed the power cut before this boot."""
        if ran_until == self.outbox.ran_until:
            self.outbox.ran_until = None
            for channels in self.sets:
                channels.miss_ticks(max(0, ticks_since - self.outbox.tick))

    def _rewiring_for(self, rulesets: "list[Ruleset]", saved: "list[dict[str, Any]]") -> "Rewiring | None":
        for ruleset in rulesets:
            if "outputs" in ruleset.wiring:
                self.prepare_outputs(ruleset.wiring["outputs"])
        was_rewired = self._sensors is not self._flashed_sensors or any("marks" in one for one in saved)
        if self.safe_mode or not (was_rewired or any(ruleset.wiring for ruleset in rulesets)):
            return None
        from motefuse_node.rewiring import Rewiring

        return Rewiring(rulesets, self._flashed_sensors, self._sensors)

    def _channels_for(
        self, ruleset: "Ruleset", saved: "list[dict[str, Any]]", rewiring: "Rewiring | None"
    ) -> Channels:
        for channels in self.sets:
            if channels.ruleset is ruleset:
                return channels
        nearest = [one for one in saved if one["rules"] == ruleset.id] or saved
        start = nearest[0] if nearest else None
        if rewiring and start and start["rules"] != ruleset.id:
            start = rewiring.carry_state(ruleset, start)
        channels = Channels(ruleset, start)
        if rewiring:
            channels.marks = rewiring.marks(ruleset)
        return channels

    def _apply_rules(self, channels: Channels, backlog: "Backlog") -> None:
        channels.sample(self._readings)
        if channels.decide():
            backlog.next_report()
        # Just after a boot, only the limits and guards can be trusted.
        trusted = backlog.due and (self.outbox.muted_ticks <= 1 or channels.is_tripped())
        if trusted and (words := channels.words()) != backlog.latest:
            backlog.add(self.outbox.tick, words, *channels.judge_change())
        self.outbox.pending |= backlog.due

    def _wait_for_receipts(self, recorder: Recorder) -> None:
        ruleset, outbox = self.sets[0].ruleset, self.outbox
        first_ticks = (RECEIPT_MS - 1) // ruleset.period_ms + 1
        for backlogs in outbox.backlogs, outbox.old_backlogs:
            for backlog in backlogs:
                backlog.wait(first_ticks, ruleset.heartbeat_ticks)
                outbox.pending |= backlog.due
        recorder.wait(first_ticks, ruleset.heartbeat_ticks)

    def _send_due(self, recorder: Recorder, waited_seconds: int) -> bool:
        """Returns whether the transport took everything."""
        outbox, transport = self.outbox, self._transport
        for backlog in outbox.old_backlogs:
            if backlog.due and not transport.send_report(backlog.late_report()):
                return False
            backlog.due = False
        has_sent_readings = False  # during a push, one of the two reports is enough for them
        for channels, backlog in zip(self.sets, outbox.backlogs):
            # The next rules of a push have nothing to report until their first tick.
            if backlog.due and channels.sampled:
                marks = (channels.ruleset.epoch & frame.EPOCH_MASK) << frame.EPOCH_SHIFT
                readings = b"" if has_sent_readings else channels.readings(self._readings, waited_seconds)
                if not transport.send_report(backlog.report(marks, outbox.tick, channels.words(), readings)):
                    return False
                has_sent_readings = True
                backlog.due = backlog.complete = False
        try:
            if recorder.due and not transport.send_upload(
                *recorder.upload(outbox.boot, outbox.tick, waited_seconds)
            ):
                return False
        except MemoryError:
            self._log("too little memory for an upload; lower recorder_ticks")
            recorder.give_up()
        recorder.due = False
        return True


def _version(ruleset: "Ruleset") -> "tuple[int, dict[str, int]]":
    """Rules with the same version need not be put in force again. An `accept` leaves the id as it is."""
    return ruleset.id, ruleset.fresh


def read(
    sensors: "Sensors", name: str, on_error: "Callable[[str, Exception], None] | None" = None
) -> "float | None":
    try:
        return as_reading(sensors[name]())
    except Exception as error:  # noqa: BLE001 (drivers raise anything, and the other channels must go on)
        if on_error and name in sensors:
            on_error(name, error)
        return None
