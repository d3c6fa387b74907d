"""Starting sooner in the commands that train, replay or run a bundle."""

import functools
import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

# numba imports these if it finds them, which takes a sixth of such a command's time. A head is installed
# without scipy, and no kernel uses either.
_OPTIONAL_FOR_NUMBA = ("scipy", "cffi")
_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000  # more than importing the libraries makes


def only_replays(command: Callable[..., None]) -> Callable[..., None]:
    """Run the command with those libraries hidden, and with no work that only a long run repays."""

    @functools.wraps(command)
    def with_less_to_load(**arguments: Any) -> None:
        # A report may use any library. In a program that has loaded numpy, it is too late to save much.
        if arguments.get("report") or "numpy" in sys.modules:
            return command(**arguments)
        with _less_to_load():
            return command(**arguments)

    return with_less_to_load


def loads_scipy_if_needed(command: Callable[..., None]) -> Callable[..., None]:
    """Hide those libraries only while numba loads, because some models are fitted with scipy."""

    @functools.wraps(command)
    def with_less_to_load(**arguments: Any) -> None:
        if "numpy" not in sys.modules:
            _load_numba()
        command(**arguments)

    return with_less_to_load


def runs_for_long(command: Callable[..., None]) -> Callable[..., None]:
    """Load numba in the same way, and then collect garbage as often as before."""

    @functools.wraps(command)
    def with_less_to_load(**arguments: Any) -> None:
        if "numpy" not in sys.modules:
            usual = gc.get_threshold()
            _load_numba()
            gc.freeze()  # or a collection would hold the command up while it scans all of numba
            gc.set_threshold(*usual)
        command(**arguments)

    return with_less_to_load


def _load_numba() -> None:
    with _less_to_load():
        from motefuse.jit import load_compiler

        load_compiler()


@contextmanager
def _less_to_load() -> Iterator[None]:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin as numpy loads
    hidden = [name for name in _OPTIONAL_FOR_NUMBA if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden, cast(Any, None)))  # Python takes None for a missing module
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]
