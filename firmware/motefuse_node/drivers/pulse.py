"""Pulses since the last tick, from a flow meter, a rain gauge or the like."""

import time

from machine import Pin

from motefuse_node.drivers.digital import input_pin

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motefuse_node.drivers import Measure, Wiring

_WRAP = 0xFFFFFFF  # stays a small integer


def device(wiring: "Wiring") -> "Measure":
    # Only the handler writes `total`, so no pulse is lost while a tick reads it.
    total = 0
    taken: int | None = None
    last_ms = time.ticks_add(time.ticks_ms(), -wiring["debounce_ms"])

    def count(pin: Pin) -> None:
        nonlocal total, last_ms
        now = time.ticks_ms()
        if not 0 <= time.ticks_diff(now, last_ms) < wiring["debounce_ms"]:
            total, last_ms = (total + 1) & _WRAP, now

    def measure() -> float:
        nonlocal taken
        if taken is None:
            taken = total
            return float("nan")  # counting has only just begun, and 0 would say that the flow had stopped
        pulses = (total - taken) & _WRAP
        taken = (taken + pulses) & _WRAP
        return float(pulses * wiring["scale"])

    input_pin(wiring).irq(count, Pin.IRQ_FALLING)
    return measure
