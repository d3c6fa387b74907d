"""The sum of evidence as an ONNX graph."""

import numpy as np

from motefuse.arrays import Tables
from motefuse.models.evidence import SCORE_SHIFT
from motefuse_node.rule.evidence import EVIDENCE_LIMIT
from motefuse_trainer.models.onnx_builder import Graph


def build(graph: Graph, tables: Tables) -> str:
    evidence = graph.op("Mul", graph.op("Clip", graph.values(), -EVIDENCE_LIMIT, EVIDENCE_LIMIT), graph.known)
    total = graph.op("MatMul", evidence, np.ones((graph.channels, 1), np.int32))
    return graph.sigmoid(graph.op("Add", total, tables["bias"]), tables["sigmoid"], SCORE_SHIFT)
