"""What a LoRaWAN node sends in each slot. It knows no modem and no rule, so the trainer can drive it too.

A report that is due has first claim on a slot. Repeats, the status and the progress of new rules take the
free ones, the longest waiting first. If none comes free, a heartbeat gives way to the progress of new rules,
and to the news of an earlier boot.
"""

from motefuse_node.lorawan.sender import Sender
from motefuse_node.outbox import Outbox

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, Protocol

    from motefuse_node.backlog import Backlog

    class Contents(Protocol):
        """What only the node can put in a packet."""

        def packed_readings(self, place: int) -> bytes:
            """This tick's readings under one of the sets of rules, as `frame` encodes them."""

        def packed_status(self, room: int) -> bytes: ...

        def rules_progress(self) -> bytes: ...


SURE_SENDS = 3  # of a status or a progress that matters, as nothing confirms those
_DAY_MS = 86_400_000
_POLL_MS = 7_200_000  # the longest silence of a node with no rules, as only an uplink can fetch them
_FAULTS_MS = 10_800_000  # between statuses for failing sensors
# In a push, either set of rules may be the one that decides. So the second waits no more slots than this.
_MOST_PASSED_OVER = 2
# The head may have no downlink to spare for a whole day.
_REJOIN_MS, _REJOIN_ASKS, _MOST_REJOIN_DOUBLINGS = 108_000_000, 8, 3
_SAVED = (
    "free_tick", "status_sends", "_status_tick", "_status_wait_slots", "_last_status_tick", "_faults",
    "_progress_sends", "_progress_tick", "_heard_tick", "_asked_tick", "_asks", "_rejoins",
)  # fmt: skip


class Schedule(Outbox):
    def __init__(self, boot: int, link: "Sequence[int]", period_ms: int) -> None:
        super().__init__(boot)
        self.use_link(link, period_ms, 1)
        self.free_tick = 0  # no slot before this may be used
        self.status_sends = SURE_SENDS  # that are left, before the status is only daily again
        self._status_tick, self._status_wait_slots, self._last_status_tick = 0, 1, 0
        self._faults = 0  # a checksum of the failing channels that a status has been planned for
        self._progress_sends = self._progress_tick = 0
        self._heard_tick = 0  # of the last downlink
        self._asked_tick = self._asks = 0  # the first packet since then that wanted an answer, and how many
        self._rejoins = 0  # since then
        self._senders: list[Sender] = []
        self._last: tuple[Sender | None, bool] = (None, False)  # of the last packet, and if it was a report

    def use_link(self, link: "Sequence[int]", period_ms: int, heartbeat_ticks: int) -> None:
        """`link` is a `motefuse.lorawan.link_settings.Link`."""
        self.slot_ticks, self._packet_bytes, self.spare_ms = link
        self._period_ms = period_ms
        # A repeat that would wait for longer than a heartbeat is not needed, as each packet has everything.
        self._most_wait_slots = heartbeat_ticks // self.slot_ticks + 2

    def sender(self, backlog: "Backlog") -> Sender:
        for sender in self._senders:
            if sender.backlog is backlog:
                return sender
        kept = self.every_backlog()
        self._senders = [one for one in self._senders if one.backlog in kept] + [Sender(backlog)]
        return self._senders[-1]

    def want_status(self, sends: int) -> None:
        self.status_sends = max(sends, self.status_sends)
        self._status_tick, self._status_wait_slots = min(self._status_tick, self.tick), 1

    def note_faults(self, checksum: int) -> None:
        if checksum != self._faults:
            self._faults = checksum
            soonest = max(self.tick, self._last_status_tick + self._ticks(_FAULTS_MS))
            self._status_tick = min(self._status_tick, soonest)

    def want_progress(self) -> None:
        """The first packet confirms a piece, and the next fetches the one that the head then queues."""
        if self._progress_sends < SURE_SENDS:
            self._progress_sends, self._progress_tick = SURE_SENDS, self.tick

    def due_tick(self) -> int:
        """The first tick with something to send, which may be in the past. A new report can come sooner."""
        if any(backlog.due for backlog in self.backlogs):
            return self.free_tick
        return max(self.free_tick, self._longest_waiting()[0])

    def next_packet(self, contents: "Contents") -> "tuple[int, bytes]":
        """The port and the payload for this slot, which count as sent. Call it only from `due_tick` on."""
        from motefuse_node.lorawan import packets

        sender = self._due_sender()
        self._last = (sender, True)
        if sender is None:
            tick, sender = self._longest_waiting()
            self._last = (sender, False)
        if sender:
            backlog = sender.backlog
            readings = contents.packed_readings(self.backlogs.index(backlog)) if self._last[1] else b""
            port, payload = sender.packet(
                self.tick, self._packet_bytes, readings, backlog in self.old_backlogs
            )
            sender.count_packet(self.tick, self.slot_ticks, self._most_wait_slots)
        elif tick == self._status_tick:
            progress = contents.rules_progress()
            status = contents.packed_status(self._packet_bytes - 1 - len(progress))
            port, payload = packets.STATUS_PORT, bytes([len(progress)]) + progress + status
            self._count_status()
        else:
            port, payload = packets.PROGRESS_PORT, contents.rules_progress()
            self._progress_sends -= 1
            self._progress_tick = self.tick + (SURE_SENDS - self._progress_sends) ** 2 * self.slot_ticks
        # A node with no news must also find out if the network has forgotten it.
        if self.tick - self._heard_tick > self._ticks(_DAY_MS):
            port |= packets.ASKS
        if port & packets.ASKS:
            self._asked_tick, self._asks = self._asked_tick or self.tick, self._asks + 1
        return port, payload

    def try_again(self) -> None:
        """The modem could not transmit the last packet."""
        sender, was_report = self._last
        if sender:
            sender.backlog.due |= was_report
            sender.repeat_tick = self.tick
        else:
            self.want_status(1)  # it has the progress too

    def take_downlink(self, payload: bytes) -> "tuple[Sequence[int] | None, bytes | None]":
        """Takes its receipts, and returns its outage and its piece. Raises ValueError if it is malformed."""
        from motefuse_node.lorawan.packets import read_downlink

        receipts, outage, piece = read_downlink(payload)
        self._heard_tick, self._asked_tick, self._asks, self._rejoins = self.tick, 0, 0, 0
        for rule_id, boot, tick in receipts:
            self.take_receipt(rule_id, boot, tick, False)
        return outage, piece

    def should_rejoin(self) -> bool:
        """Whether the head has been silent so long that the session may be lost. The wait then restarts."""
        patience_ticks = self._ticks(_REJOIN_MS) << min(self._rejoins, _MOST_REJOIN_DOUBLINGS)
        if self._asks < _REJOIN_ASKS or self.tick - self._asked_tick < patience_ticks:
            return False
        self._asked_tick, self._asks, self._rejoins = 0, 0, self._rejoins + 1
        return True

    def start_session(self) -> None:
        """Whatever was sent in the last session may have been lost."""
        self.want_status(1)
        for backlog in self.every_backlog():
            self.sender(backlog).repeat_soon()

    def save(self) -> "dict[str, Any]":
        saved = super().save()
        senders = [self.sender(backlog).save() for backlog in self.every_backlog()]
        saved["radio"] = [[getattr(self, name) for name in _SAVED]] + senders
        return saved

    def restore(self, saved: "dict[str, Any]") -> None:
        super().restore(saved)
        for name, value in zip(_SAVED, saved["radio"][0]):
            setattr(self, name, value)
        self._senders = [Sender(*each) for each in zip(self.every_backlog(), saved["radio"][1:])]

    def _ticks(self, duration_ms: int) -> int:
        return max(1, duration_ms // self._period_ms)

    def _due_sender(self) -> "Sender | None":
        due = [self.sender(backlog) for backlog in self.backlogs if backlog.due]
        if self._is_starved() and not any(one.passed_over or one.has_unsent_news for one in due):
            for sender in due:
                sender.passed_over = 1
            return None
        if len(due) > 1 and due[1].passed_over < _MOST_PASSED_OVER:
            due[1].passed_over += 1
            return due[0]
        return due[-1] if due else None

    def _is_starved(self) -> bool:
        """Whether the progress or an old backlog has waited for too long, as reports fill every slot."""
        ticks = [self.sender(backlog).repeat_tick for backlog in self.old_backlogs]
        if self._progress_sends:
            ticks.append(self._progress_tick)
        return any(self.tick - tick > _MOST_PASSED_OVER * self.slot_ticks for tick in ticks)

    def _longest_waiting(self) -> "tuple[int, Sender | None]":
        """When the oldest repeat, status or progress became due, and its sender if it is a repeat."""
        tick = min(self._status_tick, self._progress_tick) if self._progress_sends else self._status_tick
        found = None
        for backlog in self.every_backlog():
            if backlog.changes and (sender := self.sender(backlog)).repeat_tick <= tick:
                tick, found = sender.repeat_tick, sender
        return tick, found

    def _count_status(self) -> None:
        self.status_sends, self._last_status_tick = max(0, self.status_sends - 1), self.tick
        wait_ticks = self._ticks(_DAY_MS)
        if self.status_sends or not self.backlogs:
            wait_ticks = min(self._status_wait_slots * self.slot_ticks, self._ticks(_POLL_MS))
            self._status_wait_slots = min(2 * self._status_wait_slots, self._ticks(_POLL_MS))
        self._status_tick = self.tick + wait_ticks
