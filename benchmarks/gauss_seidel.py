"""The cost of one Gauss-Seidel sweep as sensors and samples grow, and of a whole weighted design."""

import tracemalloc

import numpy as np

from measuring import best_seconds, figure, show, use_one_core
from motefuse.rules import Rule
from motefuse_trainer.models.bits.links import Link, Links
from motefuse_trainer.models.bits.samples import Samples, binned_sensor
from motefuse_trainer.models.bits.search import own_best_cuts, sweep
from motefuse_trainer.models.vote.search import Search
from motefuse_trainer.research import design

LINK = Link(0.05, 0.05)


def unlike_readings(sensors: int, samples: int) -> np.ndarray:
    """Simulate sensors of different gains, as `[sensors, samples]`. The second half are events."""
    random = np.random.default_rng(sensors + samples)
    signal = (np.arange(samples) >= samples // 2) * random.normal(1, 0.6, samples)
    return random.normal(0, 0.3, (sensors, 1)) * signal + random.normal(size=(sensors, samples))


def one_sweep(sensors: int, samples: int, family: str) -> dict[str, object]:
    event = (np.arange(samples) >= samples // 2) / samples
    normal, known = event[::-1].copy(), np.ones(samples, np.bool_)
    counts = (unlike_readings(sensors, samples) * 1000).astype(np.int32)
    data = Samples([binned_sensor(Rule(), own, known, normal, event) for own in counts], normal, event)
    fusion, start = Search(data, Links([LINK] * sensors), 1).fusion(family), own_best_cuts(data)
    seconds = best_seconds(lambda: sweep(data, start, fusion, 1))
    tracemalloc.start()
    sweep(data, start, fusion, 1)
    megabytes = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    return {
        "fusion": family,
        "sensors": sensors,
        "samples": samples,
        "ms a sweep": 1000 * seconds,
        "MB": megabytes,
    }


def main() -> None:
    sizes = ((10, 20_000), (100, 20_000), (1000, 20_000), (100, 200_000))
    rows = {(family, size): one_sweep(*size, family) for family in ("k-of-l", "weights") for size in sizes}
    growth = max(
        rows[family, sizes[large]][cost] / rows[family, sizes[small]][cost]
        for family, _ in rows
        for small, large in ((0, 1), (1, 2), (1, 3))
        for cost in ("ms a sweep", "MB")
    )
    normal, event = np.split(unlike_readings(1000, 20_000).T, 2)
    seconds = best_seconds(lambda: design(normal, event, fusion="weights", links=LINK), repeats=1)
    show(
        [
            figure("most growth for ten times the sensors or samples", growth, most=12),
            figure("s for a whole weighted design of 1,000 sensors", seconds, most=20),
        ]
    )
    show(list(rows.values()))


if __name__ == "__main__":
    use_one_core()
    main()
