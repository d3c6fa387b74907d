"""Timing processes and functions, and printing the figures."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

# A child inherits its parent's peak memory, so a small process starts the one that is measured.
_LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
print(status, time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""
MOTEFUSE = (str(Path(sys.executable).with_name("motefuse")),)
MODELS = ("evidence", "vote", "logistic", "enn", "slstm")
SKIPPED = 77  # the exit status of a benchmark that could not run


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def process(*arguments: object, repeats: int = 3, status: int | tuple[int, ...] = 0) -> Cost:
    """Run a command several times, and return the cost of the quickest run. Each must exit with `status`."""
    costs = []
    for _ in range(repeats):
        run = subprocess.run(
            [sys.executable, "-c", _LAUNCHER, *map(str, arguments)], capture_output=True, text=True
        )
        found, *cost = map(float, run.stdout.split())
        if found not in (status if isinstance(status, tuple) else (status,)):
            sys.exit(f"{arguments} ended with status {found:g}:\n{run.stderr}")
        costs.append(Cost(*cost))
    return min(costs)


def motefuse(*arguments: object, repeats: int = 3) -> Cost:
    return process(*MOTEFUSE, *arguments, repeats=repeats)


def shared(name: str) -> Path:
    """Return the path of a shared file. If it is absent, skip the benchmark and keep its old tables."""
    if not (path := Path(__file__).resolve().parents[2] / "shared" / name).exists():
        print(f"Skipped: there is no {path}.", file=sys.stderr)
        sys.exit(SKIPPED)
    return path


def use_one_core() -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])


def python(code: str, repeats: int = 3) -> Cost:
    return process(sys.executable, "-c", code, repeats=repeats)


def best_seconds(work: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def figure(
    name: str, value: float, least: float | None = None, most: float | None = None
) -> dict[str, object]:
    """A row for `show`, with its target if it has one."""
    target = f"at least {least:g}" if least is not None else f"at most {most:g}" if most is not None else ""
    met = (least is None or value >= least) and (most is None or value <= most)
    return {"figure": name, "value": float(value), "target": target + ("" if met else ": **missed**")}


def show(rows: Sequence[Mapping[str, object]]) -> None:
    """Print the rows as a Markdown table."""
    print("| " + " | ".join(rows[0]) + " |")
    print("|" + "---|" * len(rows[0]))
    for row in rows:
        print("| " + " | ".join(map(_text, row.values())) + " |")
    print()


def _text(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value)
