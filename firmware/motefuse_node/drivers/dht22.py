"""A DHT22: temperature in °C, and relative humidity in %."""

import time

import dht
from machine import Pin

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motefuse_node.drivers import Measure, Wiring

_REST_MS = 2000  # it gives no new measurement sooner


def device(wiring: "Wiring") -> "Measure":
    sensor = dht.DHT22(Pin(wiring["pin"]))
    measured_at = time.ticks_add(time.ticks_ms(), -_REST_MS)

    def measure() -> "dict[str, float]":
        nonlocal measured_at
        if not 0 <= time.ticks_diff(time.ticks_ms(), measured_at) < _REST_MS:
            sensor.measure()
            measured_at = time.ticks_ms()
        return {"temperature": sensor.temperature(), "humidity": sensor.humidity()}

    return measure
