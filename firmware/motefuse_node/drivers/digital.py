"""A switch or any other two-state input. An interrupt keeps a change that is over before the tick."""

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
    alarm_state = wiring.get("alarm_state")  # the state that is past a hard limit, if there is one
    entered = [False, False]  # whether the input has gone into each state since the last tick

    def state() -> int:
        return int(pin.value() != wiring["invert"])

    before = state()

    def latch(pin: Pin) -> None:
        entered[state()] = True

    def measure() -> int:
        """Choose as `tick_reading` does: the state that alarms, or else the one that is new."""
        nonlocal before, entered
        seen, entered = entered, [False, False]  # one step, so that no interrupt is lost
        other, before = 1 - before, state()
        if alarm_state is not None and seen[alarm_state]:
            return int(alarm_state)
        return other if seen[other] else before

    if wiring.get("latch", True):
        pin.irq(latch, Pin.IRQ_RISING | Pin.IRQ_FALLING)
    return measure
