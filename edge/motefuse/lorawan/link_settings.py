"""How often a LoRaWAN node may send, and how much. Both follow from the site alone.

A node's rules have a `link`, which is part of their id: the ticks in a slot, the largest packet, and the
milliseconds to spare in a slot. A slot is long enough for the receive windows, and for the duty cycle's off
time after the largest packet. The node sends at most one packet in each. A report that falls due between
slots has the next slot's words, and any bit, guard or limit that was raised in between. During a push the
second set of rules waits for at most two slots.
"""

import math
from functools import lru_cache
from typing import NamedTuple

from motefuse.lorawan.regions import REGIONS, airtime_seconds
from motefuse.site.lorawan import Lorawan, Modem
from motefuse.site.node_clock import CLOCK_ERROR
from motefuse_node.frame import VALUE_BYTES
from motefuse_node.lorawan.packets import most_report_bytes
from motefuse_node.lorawan.rules_progress import PROGRESS_BYTES
from motefuse_node.lorawan.status import LEAST_ROOM

_WINDOWS_SECONDS = 8.0  # from the end of an uplink to the end of The Things Stack's second receive window
_LEAST_SPARE_SECONDS = 2.0  # for a sleeping modem to wake
_MOST_SPARE_SECONDS = 86_400
_LEAST_PACKET_BYTES = 1 + PROGRESS_BYTES + LEAST_ROOM  # of a status


class Link(NamedTuple):
    slot_ticks: int  # the node sends at most one packet in this many
    packet_bytes: int
    spare_ms: int  # how late in its slot the largest packet may start, and still leave the next slot free


@lru_cache(256)
def link_settings(network: Lorawan, modem: Modem, period_seconds: float, channels: int) -> Link:
    """The shortest slot in which the channels' longest report is legal, and the most that it can carry."""
    factor, duty_cycle = network.spreading_factor_of(modem), REGIONS[network.region].duty_cycle

    def busy_seconds(payload_bytes: int) -> float:
        airtime = airtime_seconds(payload_bytes, factor)
        return max(airtime / duty_cycle, airtime + _WINDOWS_SECONDS) * (1 + CLOCK_ERROR)

    most_bytes = network.data_rate(modem).payload_bytes
    packet_bytes = min(most_bytes, max(_LEAST_PACKET_BYTES, most_report_bytes(channels, 8 * VALUE_BYTES)))
    slot_ticks = math.ceil((busy_seconds(packet_bytes) + _LEAST_SPARE_SECONDS) / period_seconds)
    slot_seconds = slot_ticks * period_seconds
    while packet_bytes < most_bytes and busy_seconds(packet_bytes + 1) + _LEAST_SPARE_SECONDS <= slot_seconds:
        packet_bytes += 1
    spare_seconds = min(slot_seconds - busy_seconds(packet_bytes), _MOST_SPARE_SECONDS)
    return Link(slot_ticks, packet_bytes, int(1000 * spare_seconds))
