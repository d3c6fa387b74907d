"""Run the main loop until it is clear whether the network can be reached, and tell `flash` on the console."""

from motefuse_node.backlog import RECEIPT_MS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motefuse_node.loop import Clock, Loop
    from motefuse_node.transport import Transport

CONNECTED = "motefuse: running, and connected"
NOT_CONNECTED = "motefuse: running, but not connected: "
_RETRIES_MS = 8000  # a first failure is often over by the next try
_LONGEST_MS = 45_000


def run(loop: "Loop", transport: "Transport", clock: "Clock") -> None:
    transport.connect()
    loop.step()
    began = changed_at = clock.ticks_ms()
    state = (False, False)
    while clock.ticks_diff(clock.ticks_ms(), began) < _LONGEST_MS:
        transport.serve(loop.wait_ms())
        loop.step()
        before, state = state, (transport.connected, bool(transport.problem))
        if state != before:
            changed_at = clock.ticks_ms()
        # A new connection is given the time for rules and receipts to arrive.
        settling_ms = RECEIPT_MS if transport.connected else _RETRIES_MS
        is_sending = transport.connected and not transport.idle
        if any(state) and not is_sending and clock.ticks_diff(clock.ticks_ms(), changed_at) >= settling_ms:
            break
    print(
        CONNECTED if transport.connected else NOT_CONNECTED + (transport.problem or "No answer has come yet.")
    )
