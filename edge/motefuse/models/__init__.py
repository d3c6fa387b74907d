"""The registry of the models that a head can run, by the name that a bundle stores.

A model's module is imported when it is first needed, so the command line can list the models without
loading numpy or numba. Code elsewhere asks a model's class what it can do, and never tests its name.
"""

from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from motefuse.models.base import Model


class Entry(NamedTuple):
    location: str  # "module:Class", within this package
    trainable: bool = True  # whether `train --model` offers it


MODELS = {
    "evidence": Entry("evidence:EvidenceSum"),
    "vote": Entry("vote:Vote"),
    "logistic": Entry("logistic:Logistic"),
    "enn": Entry("enn:ExtensionNetwork"),
    "slstm": Entry("slstm:SparseLstm"),
    "onnx": Entry("onnx_graph:GraphOnly", trainable=False),
    "limits": Entry("limits:LimitsOnly", trainable=False),
}


@cache
def model_class(name: str) -> "type[Model]":
    if name not in MODELS:
        raise ValueError(f"there is no model called {name!r}")
    found: type[Model] = resolve_name(f"{__name__}.{MODELS[name].location}")
    return found
