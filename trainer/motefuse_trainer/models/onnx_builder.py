"""Building ONNX graphs from exact integer operators."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from motefuse.arrays import Ints
from motefuse.codes import CERTAIN
from motefuse.models.onnx_graph import NEXT, STATE
from motefuse_node.rule.word import BIT, FLAG_BITS, KNOWN

# Older runtimes refuse anything newer.
IR_VERSION, OPSET = 8, 17

Operand = str | int | np.ndarray


class Graph:
    """An ONNX graph under construction.

    Values are int32 tensors, referred to by name, whose first axis is the cluster. Numbers and arrays that
    are given as operands become constants.
    """

    def __init__(self, channels: int) -> None:
        self.channels = channels
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[tuple[Any, ...], TensorProto] = {}
        self._inputs = [_described("words", channels)]
        self._outputs: list[onnx.ValueInfoProto] = []
        self.known = self.op("Mod", "words", 2 * KNOWN)

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> str:
        name = f"{kind.lower()}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, list(map(self._named, operands)), [name], **attributes))
        return name

    def shift(self, value: str, bits: int) -> str:
        """An arithmetic shift right. `BitShift` is unsigned, and `Div` alone rounds towards 0."""
        return self.op("Div", self.op("Sub", value, self.op("Mod", value, 1 << bits)), 1 << bits)

    def whole(self, value: str) -> str:
        """Cast to int32."""
        return self.op("Cast", value, to=TensorProto.INT32)

    def scaled(self, value: str, gains: Ints, bits: int, limit: int) -> str:
        """`value * gains >> bits`, within `limit` of 0. The product needs 64 bits."""
        one = np.array(1 << bits, np.int64)
        product = self.op("Mul", self.op("Cast", value, to=TensorProto.INT64), gains.astype(np.int64))
        return self.capped(self.op("Div", self.op("Sub", product, self.op("Mod", product, one)), one), limit)

    def capped(self, long: str, limit: int) -> str:
        """From int64 to int32, within `limit` of 0."""
        for test, bound in (("Greater", np.array(limit, np.int64)), ("Less", np.array(-limit, np.int64))):
            long = self.op("Where", self.op(test, long, bound), bound, long)
        return self.whole(long)

    def columns(self, value: str, start: int, end: int) -> str:
        return self.op("Slice", value, *(np.array([number], np.int64) for number in (start, end, 1)))

    def reshaped(self, value: str, *shape: int) -> str:
        return self.op("Reshape", value, np.array([0, *shape], np.int64))

    def values(self) -> str:
        return self.shift("words", FLAG_BITS)

    def bit_score(self, weights: Ints) -> str:
        """Sum `weights[channel, bit]` over the known channels, giving `[clusters, 1]`."""
        ones = self.op("Mul", self.op("Div", self.op("Mod", "words", 2 * BIT), BIT), self.known)
        return self.op(
            "Add", self.op("MatMul", self.known, weights[:, :1]), self.op("MatMul", ones, np.diff(weights))
        )

    def either(self, event: str) -> str:
        """Turn an event's probability `[clusters, 1]` into those of both classes, `[clusters, 2]`."""
        return self.op("Concat", self.op("Sub", CERTAIN, event), event, axis=1)

    def sigmoid(self, score: str, table: Ints, bits: int) -> str:
        """Look up an event's probability, and return those of both classes."""
        return self.either(
            self.op("Gather", table, self.op("Clip", self.shift(score, bits), 0, len(table) - 1))
        )

    def softmax(self, scores: str, exp: Ints, bits: int, classes: int) -> str:
        behind = self.shift(self.op("Sub", self.op("ReduceMax", scores, axes=[1]), scores), bits)
        weights = self.op("Gather", exp, self.op("Min", behind, len(exp) - 1))
        total = self.op("MatMul", weights, np.ones((classes, 1), np.int32))
        return self.op("Div", self.op("Mul", weights, CERTAIN), total)

    def state(self, name: str, size: int) -> str:
        self._inputs.append(_described(STATE + name, size))
        return STATE + name

    def next_state(self, name: str, value: str, size: int) -> None:
        self._output(NEXT + STATE + name, value, size)

    def finish(self, probabilities: str, classes: int) -> bytes:
        self._output("probabilities", probabilities, classes)
        graph = helper.make_graph(
            self._nodes, "motefuse", self._inputs, self._outputs[::-1], list(self._constants.values())
        )
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(
            graph, ir_version=IR_VERSION, opset_imports=opsets, producer_name="motefuse"
        )
        onnx.checker.check_model(model, full_check=True)
        return bytes(model.SerializeToString())

    def _output(self, name: str, value: str, size: int) -> None:
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(_described(name, size))

    def _named(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        array = operand if isinstance(operand, np.ndarray) else np.array(operand, np.int32)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, f"constant_{len(self._constants)}")
        return str(self._constants[key].name)


def _described(name: str, size: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.INT32, ["clusters", size])
