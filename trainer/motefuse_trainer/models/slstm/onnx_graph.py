"""The sparse LSTM as an ONNX graph. It gates as the kernel does, but multiplies by every row."""

import numpy as np

from motefuse.arrays import Tables
from motefuse.models import slstm
from motefuse_trainer.models.onnx_builder import Graph


def build(graph: Graph, tables: Tables) -> str:
    op, weights, thresholds = graph.op, tables["weights"], tables["thresholds"]
    channels = len(tables["centres"])
    inputs = slstm.INPUTS * channels
    hidden = len(weights) - inputs
    classes = weights.shape[1] - 3 * hidden

    def rounded(value: str, bits: int) -> str:
        return graph.shift(op("Add", value, 1 << bits - 1), bits)

    def look_up(table: str, value: str, bits: int) -> str:
        place = op("Clip", rounded(value, bits), -slstm.TABLE_REACH, slstm.TABLE_REACH)
        return op("Gather", tables[table], op("Add", place, slstm.TABLE_REACH))

    def gated(value: str, passed: str, rows: slice) -> str:
        return op(
            "Where", op("Greater", op("Abs", op("Sub", value, passed)), thresholds[rows]), value, passed
        )

    def sums(passed_inputs: str, passed_hidden: str, columns: slice) -> str:
        passed = op("Concat", passed_inputs, passed_hidden, axis=1)
        return op("Add", op("MatMul", passed, weights[:, columns]), tables["bias"][columns])

    place = graph.scaled(
        op("Sub", graph.values(), tables["centres"]), tables["gains"], slstm.GAIN_SHIFT, slstm.INPUT_REACH
    )
    row = op(
        "Where", op("Equal", graph.known, 1), op("Add", place, slstm.INPUT_REACH), len(tables["inputs"]) - 1
    )
    now = graph.reshaped(op("Gather", tables["inputs"], row), inputs)
    running = op("Min", op("MatMul", graph.known, np.ones((channels, 1), np.int32)), 1)

    passed_inputs = op("Mul", gated(now, graph.state("inputs", inputs), slice(inputs)), running)
    before = graph.state("hidden", hidden)
    gates = sums(passed_inputs, before, slice(3 * hidden))
    forget_gate, input_gate, candidate = (
        look_up(table, graph.columns(gates, gate * hidden, (gate + 1) * hidden), slstm.SUM_SHIFT)
        for gate, table in enumerate(("sigmoid", "sigmoid", "tanh"))
    )
    cells = rounded(
        op("Add", op("Mul", forget_gate, graph.state("cells", hidden)), op("Mul", input_gate, candidate)),
        slstm.GATE_BITS,
    )
    cells = op("Mul", op("Clip", cells, -slstm.CELL_LIMIT, slstm.CELL_LIMIT), running)
    values = graph.shift(
        look_up("tanh", cells, slstm.GATE_BITS - slstm.TABLE_BITS), slstm.GATE_BITS - slstm.VALUE_BITS
    )
    passed_hidden = op("Mul", gated(values, before, slice(inputs, None)), running)

    graph.next_state("inputs", passed_inputs, inputs)
    graph.next_state("hidden", passed_hidden, hidden)
    graph.next_state("cells", cells, hidden)
    scores = sums(passed_inputs, passed_hidden, slice(3 * hidden, None))
    return graph.softmax(scores, tables["exp"], slstm.SUM_SHIFT, classes)
