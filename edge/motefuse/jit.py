"""Compiling kernels with numba, with a cache that notices edits to the code that they share."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, type_callable

from motefuse import codes
from motefuse_node import recorder
from motefuse_node.rule import counts, evidence, fields, guard, kinds, limits, step, sums, warm_up, word

Function = TypeVar("Function", bound=Callable[..., Any])

_RULE_MODULES = (counts, evidence, fields, guard, kinds, limits, step, sums, warm_up, word)
# Any kernel may have code or constants from these files compiled into it.
_SHARED_FILES = {__file__, *map(inspect.getfile, (*_RULE_MODULES, recorder, codes))}
_OPTIONS = {"cache": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_inlined_functions: set[Callable[..., Any]] = set()


def kernel(function: Function) -> Function:
    """Compile a function on first use, and cache it on disk.

    It may use its own module, `codes`, the firmware's rule, and `inlined` functions that its module imports
    by name. Give it its arrays and write plain loops, as each numpy function in it is slow to compile.
    """
    function.__qualname__ = _name_in_cache(function)
    return cast(Function, numba.njit(nogil=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Let kernels call a plain Python function, which is compiled and cached once, and copied into each.

    It must not return or keep an array that it is given, because it only borrows those. Its integer
    arguments arrive as 64 bits, and its `min` and `max` take only integers.
    """
    name = _name_in_cache(function)  # now, because an upgrade may replace the files before its first use

    def make_typer(context: Any) -> Any:
        @wraps(function)
        def typer(*types: Any) -> Any:
            compiled = numba.typeof(_compiled(function, name))
            return context.resolve_function_type(compiled, tuple(map(_widen, types)), {})

        return typer

    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        borrowed = [_borrow(context, builder, *pair) for pair in zip(signature.args, arguments, strict=True)]
        return context.get_function(numba.typeof(_compiled(function, name)), signature)(builder, borrowed)

    type_callable(function)(make_typer)
    lower_builtin(function, numba.types.VarArg(numba.types.Any))(call)
    _inlined_functions.add(function)
    return function


def _name_in_cache(function: Callable[..., Any]) -> str:
    """numba's cache checks only the function's own file, so its name has a digest of all that it may use."""
    imported = _inlined_functions.intersection(filter(inspect.isfunction, function.__globals__.values()))
    files = sorted(_SHARED_FILES.union(one.__code__.co_filename for one in (function, *imported)))
    digest = hashlib.sha256(b"".join(map(_file_digest, files)))
    return f"{function.__qualname__}_{digest.hexdigest()[:12]}"


@cache
def _file_digest(file: str) -> bytes:
    return hashlib.sha256(Path(file).read_bytes()).digest()


@cache
def _compiled(function: FunctionType, name: str) -> Any:
    """numba compiles `min` and `max` anew for each mix of types, so the function gets simpler ones."""
    names = function.__globals__ | {"min": _integer_extreme("<"), "max": _integer_extreme(">")}
    copy = FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
    copy.__qualname__ = name
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(copy)


def _widen(argument_type: Any) -> Any:
    """numba would compile a function again for each width of integer, and for each constant."""
    plain = numba.types.unliteral(argument_type)
    return numba.int64 if isinstance(plain, numba.types.Integer) else plain


def _borrow(context: Any, builder: Any, argument_type: Any, argument: Any) -> Any:
    """Replace an array with a view that has no reference count.

    numba counts the references to each array in each call, which takes ten times as long as the rule's work.
    A view is safe for the length of a call, as the caller holds the array.
    """
    if not isinstance(argument_type, numba.types.Array):
        return argument
    view = cgutils.create_struct_proxy(argument_type)(context, builder, value=argument)
    view.meminfo = cgutils.get_null_value(view.meminfo.type)
    return view._getvalue()  # as numba's guide to extensions does


@cache
def _integer_extreme(comparison: str) -> Any:
    """`min` for "<" and `max` for ">", as instructions that need no function of their own."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        best, *others = cgutils.unpack_tuple(builder, arguments[0])
        for other in others:
            best = builder.select(builder.icmp_signed(comparison, other, best), other, best)
        return best

    def extreme(context: Any, *types: Any) -> Any:
        if not all(isinstance(one, numba.types.Integer) for one in types):
            return None
        return numba.int64(numba.types.UniTuple(numba.int64, len(types))), generate

    return intrinsic(extreme)


@kernel
def load_compiler() -> None:
    """numba imports half of itself when the first kernel runs. Call this to choose that moment."""


for _module in _RULE_MODULES:
    for _, _function in inspect.getmembers(_module, inspect.isfunction):
        if _function not in _inlined_functions:
            inlined(_function)
inlined(recorder.is_due)
