"""The packets of one backlog: a report's first transmission, and its repeats until the head's receipt.

Most wakes from a deep sleep send nothing, so `news` and `packets` are imported only where they are used.
"""

from motefuse_node.rule.evidence import NAT
from motefuse_node.rule.word import FLAG_MASK

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from motefuse_node.backlog import Backlog

# Before the first repeat: of a flag; of a rising value, which often moves again at once; and of a change for
# the better, whose loss only makes an alarm last longer.
_URGENT_SLOTS, _RISING_SLOTS, _CALMING_SLOTS = 1, 2, 16
_PEAKS_BYTES = 16  # a packet carries more than its first peak only while they all fit in this
_SAVED = (
    "epoch", "repeat_tick", "passed_over", "_report_tick", "_is_news", "_sends", "_follows_news",
    "_wait_slots", "_least_evidence",
)  # fmt: skip


class Sender:
    def __init__(self, backlog: "Backlog", saved: "Sequence[Any]" = ()) -> None:
        self.backlog = backlog  # its `due` is for a first transmission, and its `latest` is the last report
        self.epoch = 0
        self.repeat_tick = 0  # it counts only while there are unconfirmed changes
        self.passed_over = 0  # the slots in a row that went to other rules while a report was due
        self.kept: list[int] = list(saved[len(_SAVED) :])  # for `slots.step_slot`
        self._report_tick = 0
        self._is_news = 0
        self._sends = 0  # of the last report
        self._follows_news = 0  # the report before it was news, and went out at most once
        self._wait_slots = _URGENT_SLOTS  # between the next packet and the one after it
        self._least_evidence = 0  # of the reports since the last news, which the head may hold any of
        for name, value in zip(_SAVED, saved):
            setattr(self, name, value)

    @property
    def has_unsent_news(self) -> bool:
        return bool(self._is_news and not self._sends)

    def save(self) -> "list[int]":
        return [int(getattr(self, name)) for name in _SAVED] + (self.kept if any(self.kept) else [])

    def take_report(
        self,
        tick: int,
        packed: bytes,
        rules: "Sequence[Sequence[int]]",
        before: "Sequence[int]",
        words: "Sequence[int]",
    ) -> None:
        """`packed` has the `words` as a report does, and `before` are those of the last report."""
        from motefuse_node.lorawan import news

        backlog, evidence = self.backlog, news.summed_evidence(rules, words)
        if backlog.due:
            backlog.next_report()  # the head must see that it has missed the one which never went out
        self._follows_news = self._is_news and self._sends <= 1
        has_risen = evidence > self._least_evidence + NAT
        self._is_news = not backlog.latest or has_risen or news.has_changed(rules, before, words)
        if self._is_news:
            is_first = not backlog.latest
            is_worse = news.add(backlog, tick, packed, rules, before, words) or has_risen or is_first
            if is_worse and any((old ^ new) & FLAG_MASK for old, new in zip(before, words)):
                self._wait_slots = _URGENT_SLOTS
            elif is_worse or (self._follows_news and evidence > NAT):  # the rise may not have arrived either
                self._wait_slots = _RISING_SLOTS
            else:
                self._wait_slots = _CALMING_SLOTS
        if self._is_news or evidence < self._least_evidence:
            self._least_evidence = evidence
        backlog.latest, backlog.due = packed, True
        self._report_tick, self._sends = tick, 0

    def packet(self, tick: int, room: int, readings: bytes, is_old: bool) -> "tuple[int, bytes]":
        """The port and the payload. The readings are left out if there is no room for them."""
        from motefuse_node.lorawan import news, packets

        backlog, changes = self.backlog, self.backlog.changes
        port = packets.REPORT_PORT + (self.epoch << packets.EPOCH_SHIFT) + (packets.ASKS if changes else 0)
        words, age_ticks = backlog.latest, tick - self._report_tick
        if is_old:
            news.complete(changes)
            port += packets.OLD
            tick, words, age_ticks = changes[-1][news.TICK], changes[-1][news.WORDS], 0
        elif self.has_unsent_news:
            port += packets.NEWS
        payload = packets.report_header(backlog.rule_id, backlog.boot, backlog.sequence + 1, tick, age_ticks)
        payload += packets.pack_words(words)
        earlier = self._earlier(tick, room - len(payload))
        if readings and len(payload) + len(readings) + len(earlier) <= room:
            return port + packets.HAS_READINGS, payload + readings + earlier
        return port, payload + earlier

    def count_packet(self, tick: int, slot_ticks: int, most_slots: int) -> None:
        """Call this when a packet goes to the modem."""
        self.backlog.next_report()
        self.backlog.due, self.passed_over = False, 0
        self._sends += 1
        self.repeat_tick = tick + self._wait_slots * slot_ticks
        self._wait_slots = min(2 * self._wait_slots, most_slots)

    def repeat_soon(self) -> None:
        self.repeat_tick, self._wait_slots = 0, _URGENT_SLOTS

    def _earlier(self, tick: int, room: int) -> bytes:
        """The most alarming earlier change, and others if they are short. A single lost packet leaves no gap
        in the head's history, as the next one has its change.
        """
        from motefuse_node.lorawan import news, packets

        changes = self.backlog.changes
        peaks = news.peaks(changes)
        previous = changes[-2:-1] if self._follows_news and self.has_unsent_news else []
        first = peaks[:1] + [one for one in previous if one not in peaks[:1]]
        first += news.lasting(changes, min(tick, self._report_tick))
        earlier = b""
        for change in first + [one for one in peaks if one not in first]:
            limit = room if change in first else min(room, _PEAKS_BYTES)
            if 2 * len(earlier) > limit and change not in first:
                break
            more = packets.earlier_change(tick - change[news.TICK], change[news.HELD], change[news.WORDS])
            if len(earlier) + len(more) <= limit:
                earlier += more
        return earlier
