"""Starting sooner in a short command that only replays a bundle."""

import functools
import gc
import sys
from collections.abc import Callable
from typing import Any, cast

# numba imports these if it finds them, which takes a sixth of such a command's time. A head is installed
# without scipy, and no kernel uses either.
_OPTIONAL_FOR_NUMBA = ("scipy", "cffi")
_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000  # more than importing the libraries makes


def only_replays(command: Callable[..., None]) -> Callable[..., None]:
    """Put off collecting garbage, and hide those libraries, unless the command is to write a report."""

    @functools.wraps(command)
    def with_less_to_load(**arguments: Any) -> None:
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        unused = () if arguments.get("report") else _OPTIONAL_FOR_NUMBA
        hidden = [name for name in unused if name not in sys.modules]
        sys.modules.update(dict.fromkeys(hidden, cast(Any, None)))  # Python takes None for a missing module
        try:
            command(**arguments)
        finally:
            for name in hidden:
                del sys.modules[name]

    return with_less_to_load
