"""Logistic fusion as an ONNX graph."""

from motefuse.arrays import Tables
from motefuse.models.logistic import SCORE_SHIFT
from motefuse_trainer.models.onnx_builder import Graph


def build(graph: Graph, tables: Tables) -> str:
    place = graph.shift(graph.op("Add", graph.bit_score(tables["weights"]), tables["bias"]), SCORE_SHIFT)
    sigmoid = tables["sigmoid"]
    return graph.either(graph.op("Gather", sigmoid, graph.op("Clip", place, 0, len(sigmoid) - 1)))
