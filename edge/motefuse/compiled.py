"""Compiling kernels with numba, with a cache that notices edits to the code that they share."""

import hashlib
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from motefuse import words
from motefuse_node import rule

Function = TypeVar("Function", bound=Callable[..., Any])

# numba checks only the file that a kernel is in, so what kernels take from other files goes in their name.
_SHARED_DIGEST = hashlib.sha256((inspect.getsource(rule) + inspect.getsource(words)).encode()).hexdigest()[
    :12
]

for _, _function in inspect.getmembers(rule, inspect.isfunction):
    # The rule allocates nothing, so it needs no reference counts, which would cost more than its work.
    register_jitable(_nrt=False, forceinline=True)(_function)


def kernel(function: Function) -> Function:
    """Compile on first use. A kernel may use its own module, `motefuse.words` and the firmware's rule."""
    function.__qualname__ += f"_{_SHARED_DIGEST}"
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
