"""An SCD4x: CO₂ in ppm, temperature in °C, and relative humidity in %. It measures every 5 s by itself."""

import time

from motefuse_node.drivers.i2c import ask, celsius, open_bus

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motefuse_node.drivers import Measure, Wiring

_START, _IS_READY, _READ = b"\x21\xb1", b"\xe4\xb8", b"\xec\x05"
_STALE_MS = 15_000


def device(wiring: "Wiring") -> "Measure":
    bus, address = open_bus(wiring), wiring["address"]
    latest: dict[str, float] = {}
    read_at = time.ticks_ms()
    try:
        bus.writeto(address, _START)
    except OSError:
        pass  # it refuses if it has been measuring since before this boot

    def measure() -> "dict[str, float]":
        nonlocal read_at
        if ask(bus, address, _IS_READY, 1, 1)[0] & 0x7FF:
            co2, temperature, humidity = ask(bus, address, _READ, 1, 3)
            latest.update(co2=co2, temperature=celsius(temperature), humidity=100 * humidity / 65535)
            read_at = time.ticks_ms()
        if not latest.get("co2") or not 0 <= time.ticks_diff(time.ticks_ms(), read_at) < _STALE_MS:
            raise OSError("the SCD4x has no measurement yet; it takes 5 s")
        return dict(latest)

    return measure
