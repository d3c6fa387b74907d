"""Starting sooner in the commands that train, replay or run a bundle."""

import functools
import gc
import os
import sys
from collections.abc import Callable
from typing import Any, cast

# numba imports these if it finds them, which takes a sixth of a short command's time. No kernel uses either.
_OPTIONAL_FOR_NUMBA = ("scipy", "cffi")
_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000  # more than importing the libraries makes


def starts_quickly(command: Callable[..., None]) -> Callable[..., None]:
    """Load numba before the command runs, with none of the work that it does not need."""

    @functools.wraps(command)
    def after_loading(**arguments: Any) -> None:
        if "numpy" not in sys.modules:  # in a program that has loaded it, little is left to save
            _load_numba()
        command(**arguments)

    return after_loading


def _load_numba() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin as numpy loads
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    hidden = [name for name in _OPTIONAL_FOR_NUMBA if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden, cast(Any, None)))  # Python takes None for a missing module
    try:
        from motefuse.jit import load_compiler

        load_compiler()
    finally:
        for name in hidden:
            del sys.modules[name]
        gc.freeze()  # or each full collection would scan all of numba
        gc.set_threshold(*usual)
