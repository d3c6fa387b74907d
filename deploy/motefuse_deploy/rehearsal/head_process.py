"""The real daemon, run as a script, which takes its ticks from a pipe and not from the clock.

It writes a byte when it is connected. An ORDER says how many reports must have arrived in all, and how
many ticks to run then. The answer is a RESULT for each tick. The daemon stops when the pipe closes.
"""

import os
import select
import struct
import sys
import time

from motefuse.bundle import Bundle
from motefuse.errors import MotefuseError
from motefuse.head.daemon import Daemon
from motefuse.head.service import run_head

ORDER = struct.Struct("<qq")
RESULT = struct.Struct("<ii")  # decision, probability
REPORT_SECONDS = 30
_TICKS_A_LISTEN = 16  # so that decisions leave as fast as they are made, also while no node reports


def tick_on_orders(daemon: Daemon) -> None:
    _answer(b"\n")
    while order := _next_order(daemon):
        reports, ticks = ORDER.unpack(order)
        deadline = time.monotonic() + REPORT_SECONDS
        while daemon.reports < reports:
            if time.monotonic() > deadline:
                raise MotefuseError(f"the nodes sent {reports} reports, and only {daemon.reports} arrived.")
            daemon.listen(1)
        results = []
        for tick in range(1, ticks + 1):
            outcome = daemon.tick()
            results.append(RESULT.pack(outcome.decisions.item(), outcome.probability.item()))
            if tick % _TICKS_A_LISTEN == 0:
                daemon.listen(0)
        _answer(b"".join(results))


def _next_order(daemon: Daemon) -> bytes:
    """Empty when it is time to stop. An order is too short for a pipe to split."""
    while not daemon.stopping:
        if select.select([sys.stdin], [], [], 0.5)[0]:
            return os.read(sys.stdin.fileno(), ORDER.size)
        daemon.listen(0)
    return b""


def _answer(content: bytes) -> None:
    sys.stdout.buffer.write(content)
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    bundle_path, broker_url, cluster = sys.argv[1:]
    try:
        run_head(Bundle.load(bundle_path), broker_url, [cluster], "rehearsal", tick_on_orders)
    except MotefuseError as error:
        sys.exit(str(error))
