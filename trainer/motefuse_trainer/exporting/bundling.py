"""Turning a network into a bundle with a verified ONNX graph, and writing the files of `export`."""

from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from motefuse.arrays import Ints
from motefuse.bundle import Bundle
from motefuse.errors import MotefuseError
from motefuse.features import feature_of
from motefuse.files.atomic import write_atomically
from motefuse.network import Network
from motefuse.rules import check_boards
from motefuse_node.rule.counts import FEATURE_LIMIT
from motefuse_node.rule.word import BIT, FLAG_BITS, KNOWN
from motefuse_trainer.models.onnx_builder import Graph
from motefuse_trainer.models.registry import TRAINERS


def make_bundle(network: Network) -> Bundle:
    check_boards(network.site, network.rules)
    graph = Graph(len(network.rules))
    probabilities = TRAINERS[network.model].build_graph(graph, network.tables)
    network = replace(network, graph=graph.finish(probabilities, len(network.outputs.names)))
    verify_graph(network)
    return Bundle.of(network, random_words(network, ticks=32, clusters=2, seed=1))


def verify_graph(network: Network) -> None:
    """Check that onnxruntime gives exactly the same results as the head's own kernel."""
    words = random_words(network, ticks=100, clusters=8)
    kernel, runtime = (network.on_runtime(name).build_model() for name in ("native", "onnx"))
    ours, theirs = (model.infer(words, model.new_state(words.shape[1])) for model in (kernel, runtime))
    if not np.array_equal(ours, theirs):
        raise MotefuseError(
            "onnxruntime and the head's own kernel disagree on this model, so nothing was written. "
            "Try another version of onnxruntime."
        )


def random_words(network: Network, ticks: int, clusters: int, seed: int = 0) -> Ints:
    """Return test inputs that mostly repeat, as real ones do, with values of every size and some outages."""
    random, shape = np.random.default_rng(seed), (ticks, clusters, len(network.rules))
    if network.rules[0].sends_value:
        centres = [feature_of(rule).usual_value(rule) for rule in network.rules]
        spreads = np.array([3 * rule.step + 3 for rule in network.rules])
        values = np.clip(
            centres + spreads * random.standard_cauchy(shape) ** 3, -FEATURE_LIMIT, FEATURE_LIMIT
        )
        words = values.astype(np.int32) << FLAG_BITS | KNOWN
    else:
        words = np.int32(KNOWN) | BIT * (random.random(shape) < random.random((ticks, clusters, 1)))
    words *= random.random(shape) > 0.05
    changes = random.random(shape) < 0.5 ** random.integers(0, 9, (1, clusters, 1))
    latest = np.maximum.accumulate(changes * np.arange(ticks)[:, None, None])
    held = np.take_along_axis(words, latest, axis=0) * (random.random((ticks, clusters, 1)) > 0.005)
    return np.asarray(held, np.int32)


def export_files(bundle: Bundle, folder: Path) -> None:
    network = bundle.network
    verify_graph(network)
    document = {"bundle": bundle.id} | msgspec.json.decode(bundle.members["manifest.json"])
    document["tables"] = {name: table.tolist() for name, table in network.tables.items()}
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / "model.onnx", network.graph)
    write_atomically(folder / "tables.json", msgspec.json.encode(document))
