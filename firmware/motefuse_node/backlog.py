"""The changes of a node's words that the head has not confirmed, for one boot and one set of rules.

The broker's acknowledgement says nothing about the head, so only the head's receipt lets a node forget a
change. Only an *urgent* change asks for a receipt, and is sent again until one comes. The others cost no
message: they wait here in case the head notices a gap in the sequence numbers and asks for them.
"""

from binascii import a2b_base64, b2a_base64

from motefuse_node import frame

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ROUTINE, URGENT, CRITICAL = range(3)  # how much a change matters; a critical one has a limit or guard flag
RECEIPT_MS = 2000  # a receipt is late after this long
_TICK, _WORDS, _RANK, _WEIGHT = range(4)  # a change's fields
_BUDGET_BYTES, _FEWEST_CHANGES = 600, 6


class Retry:
    """Says when to send something again: after a first wait, and then at doubling intervals."""

    def __init__(self, wait_ticks: int = 0, waited_ticks: int = 0) -> None:
        self._wait_ticks, self._waited_ticks = wait_ticks, waited_ticks

    def is_due(self, first_ticks: int, most_ticks: int) -> bool:
        """Call this once in each tick."""
        self._waited_ticks += 1
        if self._waited_ticks < (self._wait_ticks or first_ticks):
            return False
        self._wait_ticks, self._waited_ticks = min(2 * self._waited_ticks, max(first_ticks, most_ticks)), 0
        return True

    def save(self) -> "list[int]":
        return [self._wait_ticks, self._waited_ticks]


class Backlog:
    def __init__(self, rule_id: int, boot: int) -> None:
        self.rule_id, self.boot = rule_id, boot
        self.sequence = frame.COUNTER_MASK  # of the latest report, so the first is 0
        self.changes: list[list[Any]] = []
        self.latest = b""  # the words of the latest change, which may have been confirmed and forgotten
        self.due = False  # a report should be sent
        self.complete = True  # and should carry the earlier changes
        self.overdue = False  # a receipt is late
        self._retry = Retry()

    @property
    def urgent_tick(self) -> int:
        """The tick of the latest urgent change, or -1 if no receipt is needed."""
        tick = -1
        for change in self.changes:
            if change[_RANK]:
                tick = change[_TICK]
        return tick

    def next_report(self) -> None:
        """A change or a heartbeat has come, which takes the next sequence number."""
        self.sequence = (self.sequence + 1) & frame.COUNTER_MASK
        self.due = True

    def add(self, tick: int, words: bytes, rank: int, weight: int) -> None:
        """Keep a change. `weight` says how far its words are from normal, from 1 up."""
        self.latest = words
        self.changes.append([tick, words, rank, weight])
        if len(self.changes) > max(
            _FEWEST_CHANGES, min(frame.EARLIER_MASK, _BUDGET_BYTES // (4 + len(words)))
        ):
            # Drop the least important: the oldest routine one, or a brief and mild one.
            place = min(range(len(self.changes) - 1), key=self._importance)
            del self.changes[place]
            if place and self.changes[place - 1][_WORDS] == self.changes[place][_WORDS]:
                self.changes[place - 1][_RANK] = max(
                    self.changes[place - 1][_RANK], self.changes[place][_RANK]
                )
                if place < len(self.changes) - 1:
                    del self.changes[place]

    def drop_routine(self) -> None:
        self.changes = [change for change in self.changes if change[_RANK]]

    def wait(self, first_ticks: int, most_ticks: int) -> None:
        """Call this in each tick. It has the changes sent again if a receipt is late."""
        self.complete |= self.due  # a report that waits past its tick must say when its change came
        if self.urgent_tick >= 0 and self._retry.is_due(first_ticks, most_ticks):
            self.due = self.complete = self.overdue = True

    def send_again(self) -> None:
        self.due = True
        self.complete |= self.urgent_tick >= 0

    def take_receipt(self, tick: int, gap: bool) -> None:
        """The head has every change up to `tick`. With `gap`, it has missed a later one."""
        self.changes = [change for change in self.changes if change[_TICK] > tick]
        self._retry = Retry()
        self.overdue &= self.urgent_tick >= 0
        if gap:
            self.due = self.complete = True

    def report(self, marks: int, tick: int, words: bytes, readings: bytes = b"") -> bytes:
        """A report of the words that are in force in this tick."""
        delivery = frame.WANTS_RECEIPT if self.urgent_tick >= 0 else 0
        earlier = []
        if self.complete:
            delivery |= frame.COMPLETE
            earlier = [(change[_TICK], change[_WORDS]) for change in self.changes if change[_TICK] < tick]
        numbers = (self.rule_id, self.boot, self.sequence, tick)
        return frame.encode(marks, numbers, delivery, words, earlier, readings)

    def late_report(self) -> bytes:
        """A report of all the changes, for a backlog whose boot or rules are over."""
        self.complete = True
        return self.report(frame.LATE, self.changes[-1][_TICK], self.changes[-1][_WORDS])

    def save(self) -> "list[Any]":
        """The backlog for JSON. It is a list, to be small enough for the RTC's memory."""
        changes = [[one[_TICK], _text(one[_WORDS])] + one[_RANK:] for one in self.changes]
        flags = self.due | self.complete << 1 | self.overdue << 2
        return [
            self.rule_id,
            self.boot,
            self.sequence,
            flags,
            self._retry.save(),
            _text(self.latest),
            changes,
        ]

    @staticmethod
    def restore(saved: "list[Any]") -> "Backlog":
        backlog = Backlog(saved[0], saved[1])
        backlog.sequence, flags = saved[2:4]
        backlog._retry, backlog.latest = Retry(*saved[4]), a2b_base64(saved[5])
        backlog.due, backlog.complete, backlog.overdue = bool(flags & 1), bool(flags & 2), bool(flags & 4)
        backlog.changes = [[one[_TICK], a2b_base64(one[_WORDS])] + one[_RANK:] for one in saved[6]]
        return backlog

    def _importance(self, place: int) -> "tuple[int, int]":
        change = self.changes[place]
        if change[_RANK] == ROUTINE:
            return ROUTINE, place
        return change[_RANK], (self.changes[place + 1][_TICK] - change[_TICK]) * change[_WEIGHT]


def _text(words: bytes) -> str:
    return b2a_base64(words).decode().strip()
