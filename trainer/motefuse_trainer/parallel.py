"""Using more than one core. The kernels and most of numpy run without the interpreter's lock."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 4  # more would wait for that lock, and each holds its own arrays


def map_on_cores(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """The results are in order, and must not depend on which item is done first."""
    pool = ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1))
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
    """Each item is made on another core while the one before is in use. No item may be None."""
    with ThreadPoolExecutor(1) as pool:
        item = next(items, None)
        while item is not None:
            coming = pool.submit(next, items, None)
            yield item
            item = coming.result()
