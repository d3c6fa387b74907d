"""A node on LoRaWAN. It runs its rules as any node does, and delivers its reports by a `Schedule`."""

from binascii import crc32

from motefuse_node import frame
from motefuse_node.lorawan.schedule import SURE_SENDS, Schedule
from motefuse_node.lorawan.slots import is_slot, step_slot
from motefuse_node.lorawan.transport import ModemTransport
from motefuse_node.node import Node

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from motefuse_node.backlog import Backlog
    from motefuse_node.channels import Channels
    from motefuse_node.flash_files import FileStore
    from motefuse_node.loop import Clock
    from motefuse_node.lorawan.modem import Modem
    from motefuse_node.node import Sensors
    from motefuse_node.recorder import Recorder
    from motefuse_node.ruleset import Ruleset


class LorawanNode(Node):
    """Give its `transport` to the loop and to the sleep schedule."""

    def __init__(
        self,
        build_modem: "Callable[[], Modem]",
        sensors: "Sensors",
        boot: int,
        raw_period_ms: int,
        link: "Sequence[int]",
        files: "FileStore",
        clock: "Clock",
        log: "Callable[[str], None]" = print,
    ) -> None:
        """`link` is the site's `node_link`. Rules replace it and `raw_period_ms`."""
        self.transport = ModemTransport(build_modem, clock)
        super().__init__(self.transport, sensors, boot, raw_period_ms, log)
        self.outbox = self._schedule = Schedule(boot, link, raw_period_ms)
        self._link, self._files, self._clock = link, files, clock
        self._stepped_tick = 0
        self._slot_began: int | None = None  # by the clock, while this tick's slot is unused
        self._waited_seconds = 0

    def send(self, waited_seconds: int = 0) -> None:
        schedule, transport, modem = self._schedule, self.transport, self.transport.modem
        if is_new_tick := schedule.tick != self._stepped_tick:
            self._stepped_tick, schedule.readings = schedule.tick, []
            self._note_faults()
            can_send = is_slot(schedule.tick, schedule.slot_ticks) and not schedule.muted_ticks
            can_send = can_send and schedule.due_tick() <= schedule.tick
            self._slot_began = self._clock.ticks_ms() if can_send else None
        if modem and self._slot_began is not None and transport.ready:
            late_ms = self._clock.ticks_diff(self._clock.ticks_ms(), self._slot_began)
            self._slot_began, self._waited_seconds = None, waited_seconds
            if schedule.due_tick() <= schedule.tick:
                transport.is_sending = True
                modem.send(*schedule.next_packet(self))
                if late_ms > schedule.spare_ms:  # the duty cycle's off time may reach into the next slot
                    schedule.free_tick = schedule.tick + schedule.slot_ticks + 1
        is_waiting = self._slot_began is not None and (is_new_tick or modem is None)
        schedule.pending = is_waiting or (modem is not None and modem.busy)

    def needs_ram(self) -> bool:
        """A snapshot has no status, and no count of the modem's tries to join."""
        is_joining = self.transport.modem is not None and not self.transport.connected
        return is_joining or not self.sets or self._schedule.status_sends > 0

    def report_again(self) -> None:
        """The schedule repeats whatever needs it."""

    def awaits_receipt(self) -> bool:
        """A receipt can come only in the receive windows, during which the modem is busy."""
        return False

    def use_rules(self, rulesets: "list[Ruleset]", saved: "list[dict[str, Any]]") -> None:
        super().use_rules(rulesets, saved)
        # In a push the longer slot counts, as its packet has room for either set's reports.
        link = max([tuple(ruleset.link or self._link) for ruleset in rulesets])
        self._schedule.use_link(link, self.period_ms, rulesets[0].heartbeat_ticks)

    def send_status(self, refusal: "str | None" = None) -> None:
        self._refusal = refusal
        self._schedule.want_status(1)

    def repeat_status(self) -> None:
        """`send` notes the faults in each tick, also while there is no modem."""

    def on_join(self) -> None:
        self._schedule.start_session()

    def on_sent(self, transmitted: bool) -> None:
        self.transport.is_sending = False
        if not transmitted:
            self._schedule.try_again()
        # A join follows a packet, so that it never takes the slot of a report.
        if (modem := self.transport.modem) and self._schedule.should_rejoin():
            self._log("the head has not answered for over a day, so the node joins again")
            modem.rejoin()

    def on_downlink(self, port: int, payload: bytes, signal_dbm: int) -> None:
        from motefuse_node.lorawan.packets import DOWNLINK_PORT

        self.transport.last_signal_dbm = signal_dbm
        if port != DOWNLINK_PORT:
            return
        try:
            outage, piece = self._schedule.take_downlink(payload)
        except ValueError as error:
            self._log(f"ignored a downlink: {error}")
            return
        if outage:
            self._take_outage([outage[0], outage[1]], outage[2])
        if piece is not None:
            self._take_piece(piece)

    def packed_readings(self, place: int) -> bytes:
        channels = self.sets[place]
        return channels.readings(self._readings, self._waited_seconds) if channels.sampled else b""

    def packed_status(self, room: int) -> bytes:
        from motefuse_node.lorawan.status import pack_status

        return pack_status(self._status(self._refusal), room)

    def rules_progress(self) -> bytes:
        from motefuse_node.lorawan.rules_progress import progress

        return progress(self._files)

    def _take_piece(self, piece: bytes) -> None:
        from motefuse_node.lorawan.rules_progress import CHECKSUM_BYTES
        from motefuse_node.lorawan.rules_receiver import take_piece

        try:
            if (rules := take_piece(self._files, piece)) is None:
                self._schedule.want_progress()
                return
            self._refusal = None
            self.on_rules(rules, True)
            # Rules that were in force already are stored too, as the head goes by what the flash has.
            if not self._refusal and len(self.rules_progress()) > CHECKSUM_BYTES:
                self.store_rules(rules)
        except ValueError as error:
            self._log(f"refused new rules: {error}")
            self._refusal = str(error)
        self._schedule.want_status(SURE_SENDS)

    def _note_faults(self) -> None:
        """Each wake from a deep sleep finds its faults anew, so the schedule remembers them."""
        if self._faults and self._faults.changed:
            self._faults.changed = False
            self._schedule.note_faults(crc32(" ".join(sorted(self._faults.reasons)).encode()) & 0xFFFF)

    def _apply_rules(self, channels: "Channels", backlog: "Backlog") -> None:
        schedule, ruleset, reported = self._schedule, channels.ruleset, channels.landmarks
        channels.sample(self._readings)
        is_due, sender = channels.decide(), schedule.sender(backlog)
        sender.kept = sender.kept or [0] * (len(reported) + 1)
        if not (is_due or sender.kept[-1]):
            return
        before = list(reported)
        in_slot = is_slot(schedule.tick, schedule.slot_ticks) and schedule.muted_ticks <= 1
        if step_slot(channels.states, reported, sender.kept, is_due, in_slot):
            sender.epoch = ruleset.epoch & frame.EPOCH_MASK
            packed = channels.words([[word] for word in reported])
            sender.take_report(schedule.tick, packed, ruleset.rules, before, reported)

    def _wait_for_receipts(self, recorder: "Recorder") -> None:
        """The schedule has the tick of each repeat. What is still unconfirmed must outlast a power cut."""
        for backlog in self.outbox.backlogs:
            backlog.overdue |= backlog.urgent_tick >= 0
