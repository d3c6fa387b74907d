"""Running a bundle's graph under onnxruntime: a built-in model's export, or a researcher's own.

Inputs are matched by name, and the first axis of each is the cluster:

    words    int32 [clusters, channels]   as the engine holds them
    values   float [clusters, channels]   each feature in its channel's unit, and 0 where unknown
    known    float [clusters, channels]   1 or 0
    state_X  any shape                    zeros at first, then the last step's output `next_state_X`

The output `probabilities` is `[clusters, classes]`: floats that sum to 1, or integers that sum to CERTAIN.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from motefuse.arrays import Flags, Floats, Ints, Tables
from motefuse.codes import CERTAIN
from motefuse.errors import MotefuseError
from motefuse.models.base import Model
from motefuse_node.rule.word import FLAG_BITS, KNOWN

STATE, NEXT = "state_", "next_"
_TYPES = {
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
    "tensor(int32)": np.int32,
    "tensor(int64)": np.int64,
}


class GraphOnly(Model):
    """A placeholder for a user's own model, which has no tables and so runs only under onnxruntime."""

    takes_values = True
    has_kernel = False

    def __init__(self, tables: Tables, channels: int, classes: int) -> None:
        pass

    def infer(self, held: Ints, state: Tables) -> Ints:
        raise NotImplementedError("this model runs only through OnnxGraph")

    def contributions(self, held: Ints, alarm_classes: list[int]) -> Floats:
        return np.zeros(len(held))


class OnnxGraph(Model):
    def __init__(self, graph: bytes, resolutions: Sequence[float], classes: int, explainer: Model) -> None:
        # Imported here because some builds crash at import on a Pi 4.
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # More threads would use the CPU while idle.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        self._resolutions, self._classes, self._explainer = np.array(resolutions), classes, explainer
        try:
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
            self._inputs = {given.name: given for given in self._session.get_inputs()}
            self._check_inputs()
            self._outputs = [
                "probabilities",
                *(NEXT + name for name in self._inputs if name.startswith(STATE)),
            ]
            self.infer(np.full((2, 2, len(resolutions)), KNOWN, np.int32), self.new_state(2))
        except Exception as error:  # onnxruntime's errors have no base class of their own
            raise MotefuseError(
                f"The ONNX model does not fit this network: {' '.join(str(error).split())}"
            ) from error

    def _check_inputs(self) -> None:
        for name, given in self._inputs.items():
            if name not in ("words", "values", "known") and not name.startswith(STATE):
                raise ValueError(f"its input {name!r} is not words, values, known or {STATE}NAME.")
            if given.type not in _TYPES:
                raise ValueError(f"its input {name!r} is a {given.type}, not one of {', '.join(_TYPES)}.")

    def new_state(self, clusters: int) -> Tables:
        return {
            name: np.zeros((clusters, *given.shape[1:]), _TYPES[given.type])
            for name, given in self._inputs.items()
            if name.startswith(STATE)
        }

    def infer(self, held: Ints, state: Tables) -> Ints:
        known = held & KNOWN
        forms: dict[str, Any] = {
            "words": held,
            "known": known,
            "values": (held >> FLAG_BITS) * known * self._resolutions,
        }
        feeds = {
            name: form.astype(_TYPES[self._inputs[name].type])
            for name, form in forms.items()
            if name in self._inputs
        }
        if state:
            results = []
            for tick in range(len(held)):
                result, *states = self._session.run(
                    self._outputs, {n: f[tick] for n, f in feeds.items()} | state
                )
                state.update(zip(list(state), states, strict=True))
                results.append(result)
        else:
            results = self._session.run(
                self._outputs, {n: f.reshape(-1, f.shape[2]) for n, f in feeds.items()}
            )
        found = np.concatenate(results)
        if found.shape != (held.shape[0] * held.shape[1], self._classes):
            raise ValueError(
                f"its probabilities are {list(results[0].shape)}, not [clusters, {self._classes}]."
            )
        if found.dtype.kind == "f":
            # A broken model must not report `clear`, so NaN counts as a probability of 1 for every class.
            found = np.rint(np.nan_to_num(found, nan=1).clip(0, 1) * CERTAIN)
        return np.asarray(found.reshape(*held.shape[:2], -1), np.int32)

    def contributions(self, held: Ints, alarm_classes: list[int]) -> Floats:
        return self._explainer.contributions(held, alarm_classes)

    def undecidable(self, held: Ints) -> Flags | None:
        return self._explainer.undecidable(held)
