"""Compiling kernels with numba, with a cache that notices edits to the code that they share."""

import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import intrinsic, overload

from motefuse import codes
from motefuse_node import recorder
from motefuse_node.rule import counts, evidence, fields, guard, kinds, limits, step, sums, warm_up, word

Function = TypeVar("Function", bound=Callable[..., Any])

_RULE_MODULES = (counts, evidence, fields, guard, kinds, limits, step, sums, warm_up, word)
# Any kernel may have code or constants from these files compiled into it.
_SHARED_FILES = {__file__, *map(inspect.getfile, (*_RULE_MODULES, recorder, codes))}
_INLINE = {"forceinline": True}
_inlined_functions: set[Callable[..., Any]] = set()


def kernel(function: Function) -> Function:
    """Compile a function on first use, and cache it on disk.

    It may use its own module, `codes`, the firmware's rule, and `inlined` functions that its module imports
    by name. numba's cache checks only the kernel's own file, so a digest of the others goes in its name.
    """
    imported = _inlined_functions.intersection(filter(inspect.isfunction, function.__globals__.values()))
    files = sorted(_SHARED_FILES.union(map(inspect.getfile, imported)))
    digest = hashlib.sha256(b"".join(Path(file).read_bytes() for file in files))
    function.__qualname__ += f"_{digest.hexdigest()[:12]}"
    return cast(Function, numba.njit(nogil=True, error_model="numpy", cache=True)(function))


def inlined(function: Function) -> Function:
    """Let kernels call a plain Python function, which is compiled into each of them.

    It must not return or keep an array that it is given, because it only borrows those.
    """
    compiled = numba.njit(**_INLINE)(function)

    def call_borrowing(*arguments: Any) -> Any:
        return compiled(*_borrow(arguments))

    def choose(*types: Any) -> Any:
        return call_borrowing if any(isinstance(one, numba.types.Array) for one in types) else function

    overload(function, jit_options=_INLINE, strict=False)(choose)
    _inlined_functions.add(function)
    return function


def _borrow(arguments: Any) -> Any:
    """In a kernel, the same tuple with each C-contiguous array replaced by a view with no reference count.

    numba counts the references to each array in each call, which takes ten times as long as the rule's work.
    A view is safe for the length of a call, as the caller holds the array.
    """
    return arguments


def _borrow_overload(arguments: Any) -> Any:
    if len(arguments) == 0:
        return lambda arguments: ()
    if not (isinstance(arguments[0], numba.types.Array) and arguments[0].layout == "C"):
        return lambda arguments: (arguments[0],) + _borrow(arguments[1:])  # noqa: RUF005

    def borrow_first(arguments: Any) -> Any:
        array = arguments[0]
        view = numba.carray(_pointer(array.ctypes.data), array.shape, array.dtype)
        return (view,) + _borrow(arguments[1:])  # noqa: RUF005

    return borrow_first


def _address_to_pointer(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return numba.types.voidptr(address), generate


_pointer = intrinsic(_address_to_pointer)
overload(_borrow, jit_options=_INLINE, strict=False)(_borrow_overload)
for _module in _RULE_MODULES:
    for _, _function in inspect.getmembers(_module, inspect.isfunction):
        if _function not in _inlined_functions:
            inlined(_function)
inlined(recorder.is_due)
