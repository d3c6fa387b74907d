"""Timing processes and functions, and printing the figures."""

import os
import shutil
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple, NoReturn

from motefuse_deploy.local.processes import Child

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
    """Run a command several times, and return its median cost. Each must exit with `status`."""
    costs = []
    for _ in range(repeats):
        run = subprocess.run(
            [sys.executable, "-c", _LAUNCHER, *map(str, arguments)], capture_output=True, text=True
        )
        found, *cost = map(float, run.stdout.split())
        if found not in (status if isinstance(status, tuple) else (status,)):
            sys.exit(f"{arguments} ended with status {found:g}:\n{run.stderr}")
        costs.append(Cost(*cost))
    return Cost(*map(median, zip(*costs, strict=True)))


def motefuse(*arguments: object, repeats: int = 3) -> Cost:
    return process(*MOTEFUSE, *arguments, repeats=repeats)


def wait_until_connected(head: Child) -> None:
    while "is connected" not in head.log.read_text():
        if head.process.poll() is not None:
            raise head.failure()
        time.sleep(0.005)


def skip(reason: str) -> NoReturn:
    """End the benchmark so that it keeps its old tables, and does not count as failed."""
    print(f"Skipped: {reason}.", file=sys.stderr)
    sys.exit(SKIPPED)


def shared(name: str) -> Path:
    """Return the path of a shared file, or skip the benchmark if it is absent."""
    if not (path := Path(__file__).resolve().parents[2] / "shared" / name).exists():
        skip(f"there is no {path}")
    return path


def require_programs(*names: str) -> None:
    if missing := [name for name in names if not shutil.which(name)]:
        skip(f"it needs {', '.join(missing)}")


def use_one_core() -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])


def python(code: str, repeats: int = 3) -> Cost:
    return process(sys.executable, "-c", code, repeats=repeats)


def best_seconds(work: Callable[[], object], repeats: int = 5) -> float:
    return min(timeit.repeat(work, number=1, repeat=repeats))


def median_seconds(work: Callable[[], object]) -> float:
    return median(timeit.repeat(work, number=1, repeat=3))


def figure(
    name: str,
    value: float,
    least: float | None = None,
    most: float | None = None,
    *,
    beside: str = "",
    main: bool = False,
) -> dict[str, object]:
    """A row for `show`, with its target and its peer if it has them. The page leads with the `main` ones."""
    target = f"at least {least:g}" if least is not None else f"at most {most:g}" if most is not None else ""
    met = (least is None or value >= least) and (most is None or value <= most)
    return {
        "figure": f"**{name}**" if main else name,
        "value": float(value),
        "beside": beside,
        "target": target + ("" if met else ": **missed**"),
    }


def table(rows: Sequence[Mapping[str, object]]) -> str:
    """The rows as a Markdown table."""
    heading, *lines = (
        f"| {' | '.join(map(_text, cells))} |\n" for cells in (rows[0], *(row.values() for row in rows))
    )
    return "".join([heading, "|" + "---|" * len(rows[0]) + "\n", *lines])


def show(rows: Sequence[Mapping[str, object]]) -> None:
    print(table(rows))


def _text(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value)
