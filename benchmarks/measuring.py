"""Timing processes and functions, and printing the figures."""

import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

# A child inherits its parent's peak memory, so a small process starts the one that is measured.
_LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def process(*arguments: object, repeats: int = 3) -> Cost:
    """The quickest of some runs of a command."""
    command = [sys.executable, "-c", _LAUNCHER, *map(str, arguments)]
    return min(Cost(*map(float, subprocess.check_output(command).split())) for _ in range(repeats))


def python(code: str, repeats: int = 3) -> Cost:
    return process(sys.executable, "-c", code, repeats=repeats)


def best_seconds(work: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def show(rows: Sequence[Mapping[str, object]]) -> None:
    """As a Markdown table."""
    print("| " + " | ".join(rows[0]) + " |")
    print("|" + "---|" * len(rows[0]))
    for row in rows:
        print("| " + " | ".join(map(_text, row.values())) + " |")
    print()


def _text(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value)
