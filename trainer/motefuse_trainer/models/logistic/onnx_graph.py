"""Logistic fusion as an ONNX graph."""

from motefuse.arrays import Tables
from motefuse.models.logistic import SCORE_SHIFT
from motefuse_trainer.models.onnx_builder import Graph


def build(graph: Graph, tables: Tables) -> str:
    score = graph.op("Add", graph.bit_score(tables["weights"]), tables["bias"])
    return graph.sigmoid(score, tables["sigmoid"], SCORE_SHIFT)
