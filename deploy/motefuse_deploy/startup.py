"""Starting sooner in a short command that only replays a bundle."""

import functools
import gc
import os
import sys
from collections.abc import Callable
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
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin as numpy loads
        hidden = [name for name in _OPTIONAL_FOR_NUMBA if name not in sys.modules]
        sys.modules.update(dict.fromkeys(hidden, cast(Any, None)))  # Python takes None for a missing module
        try:
            return command(**arguments)
        finally:
            for name in hidden:
                del sys.modules[name]

    return with_less_to_load
