"""Running work on several cores. Threads are enough, as the kernels and most of numpy release the GIL."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS = min(4, os.cpu_count() or 1)  # more would only wait for the GIL, and each holds its own arrays
_MOST_TICKS_AT_ONCE = 20_000_000  # a thread's arrays take about 25 bytes a tick


def map_on_cores(work: Callable[[Item], Result], items: Iterable[Item], ticks_each: int = 0) -> list[Result]:
    """Apply `work` to each item in parallel, and return the results in the items' order.

    Give `ticks_each` if the work copies a whole log's ticks. A very long log then gets fewer threads.
    """
    pool = ThreadPoolExecutor(max(1, min(THREADS, _MOST_TICKS_AT_ONCE // max(1, ticks_each))))
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


def computed_once(work: Callable[..., Result]) -> Callable[..., Result]:
    """Like `functools.cache`, but a thread waits for a result that another thread is already computing."""
    cached = cache(work)
    locks: dict[tuple[Any, ...], threading.Lock] = {}

    def result(*arguments: Any) -> Result:
        with locks.setdefault(arguments, threading.Lock()):
            return cached(*arguments)

    return result


def one_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Yield the items, computing the next in a thread while the caller uses one. No item may be None."""
    with ThreadPoolExecutor(1) as pool:
        item = next(items, None)
        while item is not None:
            coming = pool.submit(next, items, None)
            yield item
            item = coming.result()
