"""Turning one node's report packets into reports of format 2, though they are lost, repeated and late."""

import math

from msgspec import Struct

from motefuse.lorawan.packets import ReportPacket
from motefuse.site.node_clock import CLOCK_ERROR
from motefuse_node import frame
from motefuse_node.lorawan.packets import ASKS, OLD

_MOST_STREAMS = 8
_LATE_TICKS, _LEAST_LATE_SECONDS = 2, 10.0
_CARRIED_LOSSES = 1  # a packet has the change that the one before it told of
_OTHER_BOOT = 0x8000


class Stream(Struct, array_like=True):
    """The packets of one boot under one set of rules. Its ticks are the node's."""

    rule_id: int
    boot: int
    tick: int = -1  # of its latest packet
    sequence: int = 0xFF  # likewise
    number: int = -1  # the sequence number of its latest report in format 2
    report_tick: int = -1  # of the latest report that was passed on as present
    confirmed: int = -1  # up to which the head has all that matters
    has_gap: bool = False  # lost packets since then may have hidden an event


class Streams:
    """Times are in seconds, on a clock that never jumps."""

    def __init__(self, streams: list[Stream]) -> None:
        """It keeps `streams` up to date, with the one that was last heard as present at the end."""
        self.streams = streams
        self.lost = 0  # packets that the sequence numbers show to be missing
        self._held: set[tuple[int, int]] = set()  # the streams whose last report the head still holds
        # By stream: when its tick 0 was, by its quickest packets; and when it was last heard.
        self._clocks: dict[tuple[int, int], tuple[float, float]] = {}
        self._boot_heard_at = -math.inf  # when the present boot was first heard

    def lose_inputs(self) -> None:
        self._held.clear()

    def is_stale(self, packet: ReportPacket) -> bool:
        """Whether it is a duplicate, or a later packet has come already."""
        stream = self._find(packet)
        return stream is not None and packet.tick <= stream.tick and not packet.marks & OLD

    def forget_if_silent(self, packet: ReportPacket, since: float) -> None:
        """Call this for a stale packet that has only just been sent, as a new boot may draw an old number."""
        key = (packet.rule_id, packet.boot)
        if (stream := self._find(packet)) and self._clocks.get(key, (0, -math.inf))[1] < since:
            self.streams.remove(stream)
            self._clocks.pop(key, None)

    def take(
        self, packet: ReportPacket, now: float, period_seconds: float, is_late: bool
    ) -> tuple[bytes | None, bool]:
        """The report for the router, if any, and whether the packet was late. It must not be stale."""
        if packet.marks & OLD:
            return packet.as_report(frame.LATE, packet.sequence, frame.COMPLETE | frame.WANTS_RECEIPT), False
        is_superseded = any(one.boot == packet.boot != self.streams[-1].boot for one in self.streams)
        stream = self._find(packet) or self._start(packet)
        is_late |= self._is_late(stream, packet, now, period_seconds, is_superseded)
        lost = (packet.sequence - stream.sequence - 1) & 0xFF if stream.tick >= 0 else 0
        is_new = packet.report_tick != stream.report_tick
        stream.has_gap |= is_new and lost > _CARRIED_LOSSES
        stream.tick, stream.sequence = packet.tick, packet.sequence
        self.lost += lost
        if is_late:
            # The history would take a boot that first came late for a twin of the one before it.
            named = packet if stream.report_tick >= 0 else packet._replace(boot=packet.boot ^ _OTHER_BOOT)
            return named.as_report(frame.LATE, stream.number, frame.COMPLETE), True
        if self.streams[-1].boot != stream.boot:
            self._boot_heard_at = now
        self.streams.remove(stream)
        self.streams.append(stream)
        return self._present(stream, packet, is_new, lost), False

    def _present(self, stream: Stream, packet: ReportPacket, is_new: bool, lost: int) -> bytes | None:
        key = (stream.rule_id, stream.boot)
        closes_gap = stream.has_gap and _reaches_past(packet, stream.confirmed)
        if not (is_new or closes_gap) and key in self._held:
            return None
        self._held.add(key)
        stream.report_tick, stream.number = packet.report_tick, stream.number + 1 + (lost if is_new else 0)
        delivery = frame.WANTS_RECEIPT if packet.marks & ASKS else 0
        if closes_gap or not stream.has_gap:
            stream.confirmed, stream.has_gap = packet.tick, False
            delivery |= frame.COMPLETE
        return packet.as_report(packet.epoch << frame.EPOCH_SHIFT, stream.number, delivery)

    def _is_late(
        self, stream: Stream, packet: ReportPacket, now: float, period_seconds: float, is_superseded: bool
    ) -> bool:
        key, began = (stream.rule_id, stream.boot), now - packet.tick * period_seconds
        if has_clock := key in self._clocks:
            began = min(
                began, self._clocks[key][0] + CLOCK_ERROR * (packet.tick - stream.tick) * period_seconds
            )
        self._clocks[key] = (began, now)
        sent_at = began + packet.tick * period_seconds
        allowed_seconds = max(_LATE_TICKS * period_seconds, _LEAST_LATE_SECONDS)
        # A boot that sends well after its successor was first heard is really the later of the two.
        if is_superseded and not (has_clock and sent_at > self._boot_heard_at + allowed_seconds):
            return True
        return now - sent_at >= allowed_seconds

    def _find(self, packet: ReportPacket) -> Stream | None:
        for stream in reversed(self.streams):
            if stream.boot == packet.boot and stream.rule_id == packet.rule_id:
                return stream
        return None

    def _start(self, packet: ReportPacket) -> Stream:
        if len(self.streams) >= _MOST_STREAMS:
            oldest = self.streams.pop(0)
            self._clocks.pop((oldest.rule_id, oldest.boot), None)
            self._held.discard((oldest.rule_id, oldest.boot))
        # It goes to the end only once it has been heard as present.
        self.streams.insert(max(0, len(self.streams) - 1), stream := Stream(packet.rule_id, packet.boot))
        return stream


def _reaches_past(packet: ReportPacket, confirmed: int) -> bool:
    """Whether a packet has the most alarming change since `confirmed`.

    An older and stronger one, which the head has already, may take its place until a receipt confirms that.
    The change just before the report is carried whether it is alarming or not. So is the start of
    its own words, which takes no other's place.
    """
    earlier = [
        one for one in packet.earlier if (one.end_tick, one.words) != (packet.report_tick, packet.words)
    ]
    return not earlier or any(
        one.tick > confirmed and (place == 0 or one.end_tick < packet.report_tick)
        for place, one in enumerate(earlier)
    )
