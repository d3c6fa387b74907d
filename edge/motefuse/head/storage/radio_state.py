"""The stored form of what the head knows of a LoRaWAN node."""

from msgspec import Struct, field

from motefuse.lorawan.node_link import LinkState


class RadioState(Struct):
    link: LinkState = field(default_factory=LinkState)
    status: bytes = b""  # the last that it sent, as JSON
    is_offline: bool = False  # it was taken for dead, and has not been heard since
    spreading_factor: int = 0  # of its last packet, if that is known
    airtime_seconds: float = 0.0  # in the day up to the last tick
