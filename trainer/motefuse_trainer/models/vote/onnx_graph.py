"""A vote as an ONNX graph."""

from motefuse.arrays import Tables
from motefuse.codes import CERTAIN
from motefuse_trainer.models.onnx_builder import Graph


def build(graph: Graph, tables: Tables) -> str:
    score, (low, high), pattern = (
        graph.bit_score(tables["weights"]),
        tables["band"].tolist(),
        tables["pattern"],
    )
    outside = graph.whole(graph.op("Or", graph.op("Less", score, low), graph.op("Greater", score, high)))
    agreed = graph.op("Gather", pattern * CERTAIN, graph.op("Mod", score, len(pattern)))
    return graph.either(graph.op("Mul", outside, agreed))
