"""The head's end of one LoRaWAN node's link. It does no I/O and reads no clock.

For each uplink: call `take_uplink`, route what it returns, pass on any receipt once that is safe on the disk,
and call `next_downlink`. If that gives one, save `state` and then queue it.
"""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from motefuse.lorawan.packets import ReportPacket, decode_report_packet, encode_downlink
from motefuse.lorawan.regions import airtime_seconds
from motefuse.lorawan.rules_sender import RulesSender, SenderState
from motefuse.lorawan.status import expand_status
from motefuse.lorawan.streams import Stream, Streams
from motefuse.rules import NodeRules
from motefuse.site.schema import Site
from motefuse_node.lorawan import packets as layout

_HOUR_SECONDS, _DAY_HOURS, _DAY_SECONDS = 3600, 24, 86_400
_SERVER_LATE_TICKS, _LEAST_SERVER_LATE_SECONDS = 2, 30.0  # the two clocks may differ a little
_RESERVED_SHARE = 0.1  # of the downlinks, which ordinary receipts leave for gaps, outages and rules


class LinkState(msgspec.Struct, omit_defaults=True):
    """What outlasts a restart of the head."""

    downlink_times: list[float] = []  # of the last day
    rules: SenderState = msgspec.field(default_factory=SenderState)
    streams: list[Stream] = []
    airtime_seconds: dict[int, float] = {}  # by the hour since 1970


class Arrival(NamedTuple):
    """What a node on Wi-Fi would have published. A repeat or a duplicate has neither."""

    report: bytes | None = None  # in format 2
    status: bytes | None = None  # as JSON


class Downlink(NamedTuple):
    port: int
    payload: bytes


class NodeLink:
    """Times are seconds since 1970."""

    def __init__(self, site: Site, node: str, state: LinkState | None = None) -> None:
        self.node, self.state = node, state or LinkState()
        self.rules = RulesSender(self.state.rules)
        self.late_packets = 0
        self._streams = Streams(self.state.streams)
        self._wanted: NodeRules | None = None
        self._receipts: dict[tuple[int, int], tuple[int, bool]] = {}  # by rule id and boot: tick and gap
        self._asking: dict[tuple[int, int], None] = {}  # the streams that have asked since the last downlink
        self._outage: tuple[int, int, int] | None = None
        self._last_uplink = (0, b"", 0.0)
        self._asks = False  # the last uplink wants an answer
        self._is_settled = False  # it was not fresh news, which the next tick may supersede
        self._is_queued = False  # a downlink awaits the next uplink
        self._has_crossed = False  # the last uplink was sent before the node got that downlink
        self.use_site(site)

    def use_site(self, site: Site) -> None:
        """The node must be on LoRaWAN in it."""
        link, modem = site.node_link(self.node), site.modems()[self.node]
        assert site.lorawan is not None and link is not None
        self.downlink_bytes = site.lorawan.data_rate(modem).downlink_bytes
        self._most_downlinks = site.lorawan.downlinks_a_day
        self._spreading_factor = site.lorawan.spreading_factor_of(modem)
        self._period_seconds, self._slot_seconds = site.period_seconds, link.slot_ticks * site.period_seconds
        self._timeout_seconds = site.node_timeout_ticks(self.node) * site.period_seconds
        self._channels = site.node_channel_names().get(self.node, set())

    def want_rules(self, rules: NodeRules, earlier: Iterable[NodeRules] = ()) -> None:
        """`earlier` are any others that the node may have, from which a transfer would be shorter."""
        self._wanted = rules
        self.rules.want(msgspec.json.encode(rules), map(msgspec.json.encode, earlier))

    def lose_inputs(self) -> None:
        """Call this when the head has dropped the node's words, so that even a repeat is passed on."""
        self._streams.lose_inputs()

    def take_uplink(
        self,
        port: int,
        payload: bytes,
        now: float,
        received_at: float | None = None,
        monotonic: float | None = None,
    ) -> Arrival:
        """`received_at` is the server's time for it. Give `monotonic` if the clock of `now` may jump.

        Raises ValueError if it is not one of the firmware's packets.
        """
        steady = now if monotonic is None else monotonic
        if (
            self._last_uplink[:2] == (port, payload)
            and steady - self._last_uplink[2] < self._slot_seconds / 2
        ):
            return Arrival()
        allowed_seconds = max(_SERVER_LATE_TICKS * self._period_seconds, _LEAST_SERVER_LATE_SECONDS)
        is_late = received_at is not None and now - received_at >= allowed_seconds
        lost_before, kind = self._streams.lost, port & ~layout.ASKS
        if kind in (layout.STATUS_PORT, layout.PROGRESS_PORT):
            arrival = (
                self._take_status(payload) if kind == layout.STATUS_PORT else self._take_progress(payload)
            )
            self._asks, self._is_settled = bool(port & layout.ASKS), True
        else:
            packet = decode_report_packet(port, payload)
            if received_at is not None and not is_late and self._streams.is_stale(packet):
                self._streams.forget_if_silent(packet, steady - self._timeout_seconds)
            if self._streams.is_stale(packet):
                return Arrival()
            arrival = self._take_report(packet, steady, is_late)
        self._last_uplink = (port, payload, steady)
        self._has_crossed, self._is_queued = self._is_queued, False
        if self._has_crossed and self.state.downlink_times:
            self.state.downlink_times[-1] = now  # it is only now on the air
        self._count_airtime(len(payload), 1 + self._streams.lost - lost_before, now)
        return arrival

    def take_receipt(self, rules: int, boot: int, tick: int, gap: bool) -> None:
        """The fields of a `Receipt` from the cluster."""
        self._receipts.pop((rules, boot), None)
        if tick >= 0:
            self._receipts[rules, boot] = (tick, gap)
        if len(self._receipts) > 4 * layout.MOST_RECEIPTS:
            del self._receipts[next(iter(self._receipts))]

    def take_outage(self, boot: int, tick: int, off_ticks: int) -> None:
        """The fields of the router's answer to a status with `ran_until`."""
        if not (self._has_crossed or self._is_queued):
            self._outage = (boot, tick, off_ticks)

    def next_downlink(self, now: float) -> Downlink | None:
        """The downlink to queue, which from now on counts as spent. It may be called at any time."""
        if self._is_queued or not (
            self._asks or self._outage or self.rules.has_piece or self._lacks_progress()
        ):
            return None
        if (left := self.downlinks_left(now)) <= 0:
            return None
        owed = [key for key in reversed(self._asking) if key in self._receipts][: layout.MOST_RECEIPTS]
        wants_progress = self._lacks_progress() and not self._has_crossed
        has_piece = self.rules.has_piece
        if not (has_piece or wants_progress or self._outage or self._should_answer(owed, left)):
            return None
        receipts = [(*key, self._receipts[key][0]) for key in owed]
        payload = encode_downlink(receipts, self._outage, has_piece or wants_progress)
        payload += self.rules.next_piece(self.downlink_bytes - len(payload)) or b""
        self._asking.clear()
        self._asks, self._outage, self._is_queued = False, None, True
        self.state.downlink_times.append(now)
        return Downlink(layout.DOWNLINK_PORT, payload)

    def downlinks_left(self, now: float) -> int:
        times = self.state.downlink_times
        times[:] = [min(time, now) for time in times if now - time <= _DAY_SECONDS]
        return self._most_downlinks - len(times)

    def airtime_seconds(self, now: float) -> float:
        """Of the node's uplinks in the last day. A lost one is taken to be as long as the next that came."""
        hour = int(now // _HOUR_SECONDS)
        return sum(each for at, each in self.state.airtime_seconds.items() if 0 <= hour - at < _DAY_HOURS)

    def _take_status(self, payload: bytes) -> Arrival:
        reader = layout.Reader(payload)
        progress = reader.take(reader.number(1))
        status = expand_status(reader.take(reader.left), self._channels)
        self.rules.hear(progress)
        return Arrival(status=status)

    def _take_progress(self, payload: bytes) -> Arrival:
        self.rules.hear(payload)
        return Arrival()

    def _take_report(self, packet: ReportPacket, steady: float, is_late: bool) -> Arrival:
        report, is_late = self._streams.take(packet, steady, self._period_seconds, is_late)
        self.rules.hear(None)
        self.late_packets += is_late
        # The live engine has not seen a late packet's words, so the node must go on repeating them.
        self._asks = bool(packet.marks & layout.ASKS) and not is_late
        self._is_settled = not packet.marks & layout.NEWS
        self._asking.pop(key := (packet.rule_id, packet.boot), None)
        if self._asks:
            self._asking = dict.fromkeys([*self._asking, key][-layout.MOST_RECEIPTS :])
        return Arrival(report)

    def _should_answer(self, owed: list[tuple[int, int]], downlinks_left: int) -> bool:
        """Whether a receipt is worth a downlink of its own."""
        if not self._asks or self._has_crossed:
            return False
        if any(self._receipts[key][1] for key in owed):
            return True  # until this receipt, an old peak hides what the lost packets had
        if self._asking and not owed:
            return False
        is_sending_rules = self.rules.remaining(self.downlink_bytes).pieces and not self.rules.is_refused
        has_spare = downlinks_left > int(_RESERVED_SHARE * self._most_downlinks)
        return self._is_settled and has_spare and not is_sending_rules

    def _lacks_progress(self) -> bool:
        """Whether rules may have to be sent, and the head has heard no status that says what the node has."""
        wanted, streams = self._wanted, self.state.streams
        if self.rules.is_in_doubt:
            return self._is_settled
        if self.state.rules.progress or wanted is None or not streams or not self._is_settled:
            return False
        return bool(wanted.next or wanted.fresh or streams[-1].rule_id != wanted.id)

    def _count_airtime(self, payload_bytes: int, packets: int, now: float) -> None:
        hours, hour = self.state.airtime_seconds, int(now // _HOUR_SECONDS)
        if hour not in hours:
            for old in [at for at in hours if not 0 <= hour - at < _DAY_HOURS]:
                del hours[old]
        hours[hour] = hours.get(hour, 0.0) + packets * airtime_seconds(payload_bytes, self._spreading_factor)
