"""A switch or any other two-state input."""

from machine import Pin

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motefuse_node.drivers import Measure, Wiring


def input_pin(wiring: "Wiring") -> Pin:
    if wiring["pull"] == "none":
        return Pin(wiring["pin"], Pin.IN)
    return Pin(wiring["pin"], Pin.IN, Pin.PULL_UP if wiring["pull"] == "up" else Pin.PULL_DOWN)


def device(wiring: "Wiring") -> "Measure":
    pin = input_pin(wiring)
    return lambda: int(pin.value() != wiring["invert"])
