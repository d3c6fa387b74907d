"""Each region's limits, from the LoRaWAN Regional Parameters, and the time that a packet takes on the air."""

import math
from typing import Literal, NamedTuple

RegionName = Literal["EU868", "US915", "AU915", "AS923", "IN865"]

FRAME_BYTES = 13  # that LoRaWAN adds to a payload
_BANDWIDTH_HZ, _PREAMBLE_SYMBOLS = 125_000, 12.25


class DataRate(NamedTuple):
    number: int
    payload_bytes: int  # the most in an uplink
    # The most in a downlink that answers it. The server chooses between two receive windows, and the second
    # is at a slow, fixed rate, so this is what fits that one too.
    downlink_bytes: int


class Region(NamedTuple):
    data_rates: dict[int, DataRate]  # by spreading factor, at 125 kHz
    spreading_factor: int  # the default
    duty_cycle: float  # the share of the time for which a device may transmit
    has_sub_bands: bool = False
    join_spreading_factor: int | None = None  # if a join does not go at the node's own


_UNLIMITED_DWELL = {
    12: DataRate(0, 51, 51),
    11: DataRate(1, 51, 51),
    10: DataRate(2, 51, 51),
    9: DataRate(3, 115, 51),
    8: DataRate(4, 222, 51),
    7: DataRate(5, 222, 51),
}
# Where no packet may last over 400 ms, a spreading factor of 10 carries only 11 bytes, and no report fits.
# So does the second window of AS923 if the network limits downlinks too. They then need the first window.
_LIMITED_DWELL = {9: DataRate(3, 53, 51), 8: DataRate(4, 125, 51), 7: DataRate(5, 222, 51)}
_US915 = {9: DataRate(1, 53, 53), 8: DataRate(2, 125, 53), 7: DataRate(3, 222, 53)}

REGIONS: dict[RegionName, Region] = {
    "EU868": Region(_UNLIMITED_DWELL, 9, 0.01),
    "US915": Region(_US915, 8, 1.0, has_sub_bands=True, join_spreading_factor=10),
    "AU915": Region(_LIMITED_DWELL, 8, 1.0, has_sub_bands=True, join_spreading_factor=10),
    "AS923": Region(_LIMITED_DWELL, 8, 0.01, join_spreading_factor=10),
    "IN865": Region(_UNLIMITED_DWELL, 9, 1.0),
}


def airtime_seconds(payload_bytes: int, spreading_factor: int) -> float:
    """Of one uplink, by Semtech's formula, with an explicit header, a CRC and a coding rate of 4/5."""
    bits_a_symbol = spreading_factor - 2 if spreading_factor >= 11 else spreading_factor
    bits = 8 * (payload_bytes + FRAME_BYTES) - 4 * spreading_factor + 44
    symbols = _PREAMBLE_SYMBOLS + 8 + 5 * math.ceil(bits / (4 * bits_a_symbol))
    return symbols * (1 << spreading_factor) / _BANDWIDTH_HZ
