"""The main loop: a tick each period, and the network in the time between."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from motefuse_node.clock import Clock
    from motefuse_node.mqtt import Client
    from motefuse_node.node import Node

_LONGEST_WAIT_MS = 1000


def run(
    node: "Node",
    client: "Client",
    clock: "Clock",
    tend: "Callable[[bool, int], None]" = lambda ticked, left_ms: None,
) -> None:
    """`tend` is called at least once a second, with whether there was a tick and the time to the next."""
    # Counted down, because a period may be longer than the clock can tell apart.
    until_tick_ms = 0
    before = clock.ticks_ms()
    while True:
        wait_ms = until_tick_ms - clock.ticks_diff(clock.ticks_ms(), before)  # less what the sensors took
        client.serve(max(0, min(wait_ms, _LONGEST_WAIT_MS)))
        now, period_ms = clock.ticks_ms(), node.period_ms
        until_tick_ms = min(until_tick_ms - clock.ticks_diff(now, before), period_ms)
        before = now
        if ticked := until_tick_ms <= 0:
            node.tick()
            # Ticks missed in a stall are dropped: made up now, they would all read the same moment.
            until_tick_ms = until_tick_ms % period_ms or period_ms
        else:
            node.send()
        tend(ticked, until_tick_ms - clock.ticks_diff(clock.ticks_ms(), now))
