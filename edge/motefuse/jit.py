"""Compiling kernels with numba, with a cache that notices edits to the code that they share."""

import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from motefuse import codes
from motefuse_node import recorder, rule

Function = TypeVar("Function", bound=Callable[..., Any])

# numba checks only the file that a kernel is in, so what kernels take from other files goes in their name.
_SHARED_FILES = (
    *map(inspect.getfile, (rule, recorder, codes)),
    str(Path(__file__).parent / "models" / "softmax.py"),
)
_SHARED_DIGEST = hashlib.sha256(b"".join(Path(file).read_bytes() for file in _SHARED_FILES)).hexdigest()[:12]


def inlined(function: Function) -> Function:
    """Let kernels call a function that allocates nothing. Reference counts would cost more than its work."""
    return cast(Function, register_jitable(_nrt=False, forceinline=True)(function))


for _, _function in inspect.getmembers(rule, inspect.isfunction):
    inlined(_function)
inlined(recorder.is_due)


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """numba would load its whole compiler, and SciPy, before it reads machine code that needs neither."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        return self._load_overload(signature, context)


def kernel(function: Function) -> Function:
    """Compile on first use. A kernel may use its own module, `words`, `softmax` and the firmware's rule."""
    function.__qualname__ += f"_{_SHARED_DIGEST}"
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    compiled._cache = _QuickCache(function)
    return cast(Function, compiled)
