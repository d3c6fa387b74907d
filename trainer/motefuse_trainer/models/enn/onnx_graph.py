"""The extension network as an ONNX graph."""

import numpy as np
from onnx import TensorProto

from motefuse.arrays import Tables
from motefuse.models import enn
from motefuse_trainer.models.onnx_builder import Graph


def build(graph: Graph, tables: Tables) -> str:
    op, (classes, boxes, channels) = graph.op, tables["centres"].shape
    position = op("Mul", graph.values(), 1 << enn.POSITION_BITS)
    away = op(
        "Abs", op("Sub", graph.reshaped(position, 1, channels), tables["centres"].reshape(-1, channels))
    )
    scaled = op("Mul", op("Cast", away, to=TensorProto.INT64), np.array(1 << enn.DISTANCE_BITS, np.int64))
    terms = graph.capped(
        op("Div", scaled, tables["half_widths"].reshape(-1, channels).astype(np.int64)), enn.FARTHEST
    )
    distances = graph.reshaped(op("MatMul", terms, graph.reshaped(graph.known, channels, 1)), classes, boxes)
    nearest = op("ReduceMin", distances, axes=[2], keepdims=0)

    low, high = tables["bounds"].T.copy()
    outside = op(
        "Mul", graph.whole(op("Or", op("Less", position, low), op("Greater", position, high))), graph.known
    )
    ruled_out = graph.whole(op("Less", tables["standing"], op("ReduceMax", outside, axes=[1])))
    cost = op(
        "Add",
        graph.scaled(nearest, tables["sharpness"], enn.SHARPNESS_BITS, enn.RULED_OUT),
        op("Mul", ruled_out, enn.RULED_OUT),
    )
    return graph.softmax(op("Neg", cost), tables["exp"], 0, classes)
