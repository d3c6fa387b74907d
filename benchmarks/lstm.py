"""The LSTM's kernel beside onnxruntime's LSTM operator, and its training beside PyTorch's, on one core."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import quantize_dynamic

import motefuse_trainer as trainer
from measuring import best_seconds, figure, motefuse, process, shared, show, use_one_core
from motefuse.arrays import Ints
from motefuse.engine import Engine
from motefuse.network import Network
from motefuse_trainer.api import read_recording
from motefuse_trainer.dataset.timeline import lay_out
from motefuse_trainer.replay.gates import scale_gates
from motefuse_trainer.replay.network import Nodes

STREAMED_TICKS = 20_000
PAPERS_UNITS, DEFAULT_UNITS = 128, 32
TORCH_PEER = Path(__file__).parent / "peers" / "torch_lstm.py"


def peer_sessions(channels: int, hidden: int, folder: Path) -> list[onnxruntime.InferenceSession]:
    """Build onnxruntime sessions of a bare LSTM operator, in floating point and in int8."""
    random = np.random.default_rng(0)
    shapes = {"W": (1, 4 * hidden, channels), "R": (1, 4 * hidden, hidden), "B": (1, 8 * hidden)}
    weights = [
        numpy_helper.from_array(random.normal(0, 0.1, s).astype(np.float32), n) for n, s in shapes.items()
    ]
    sizes = {"x": ["T", 1, channels], "h": [1, 1, hidden], "c": [1, 1, hidden]}
    sizes |= {"y": ["T", 1, 1, hidden], "h2": [1, 1, hidden], "c2": [1, 1, hidden]}
    ends = [helper.make_tensor_value_info(name, TensorProto.FLOAT, size) for name, size in sizes.items()]
    node = helper.make_node("LSTM", ["x", *shapes, "", "h", "c"], ["y", "h2", "c2"], hidden_size=hidden)
    graph = helper.make_graph([node], "peer", ends[:3], ends[3:], weights)
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), folder / "float"
    )
    quantize_dynamic(onnx.load(folder / "float"), folder / "int8")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return [onnxruntime.InferenceSession(folder / name, options) for name in ("float", "int8")]


def peer_microseconds(session: onnxruntime.InferenceSession, words: Ints, hidden: int) -> tuple[float, float]:
    readings, zeros = np.tanh(words / 1000, dtype=np.float32), np.zeros((1, 1, hidden), np.float32)
    ticks = list(readings[:STREAMED_TICKS, None])

    def stream() -> None:
        h = c = zeros
        for x in ticks:
            h, c = session.run(["h2", "c2"], {"x": x, "h": h, "c": c})

    whole = best_seconds(lambda: session.run(["y"], {"x": readings, "h": zeros, "c": zeros}))
    return 1e6 * best_seconds(stream) / len(ticks), 1e6 * whole / len(words)


def kernel_microseconds(network: Network, words: Ints) -> tuple[float, float]:
    model, ticks = network.build_model(), list(words[:STREAMED_TICKS, None])

    def stream() -> None:
        state, probabilities = model.new_state(1)["lstm"], np.empty((1, 1, 2), np.int32)
        for held in ticks:
            model.step(held, state, probabilities)

    whole = best_seconds(lambda: model.infer(words, model.new_state(1)))
    return 1e6 * best_seconds(stream) / len(ticks), 1e6 * whole / len(words)


def held_words(network: Network, log: str) -> Ints:
    counts = lay_out(
        read_recording(log, trainer.LogOptions(), network.site.channels, print), network.site
    ).counts
    reports = np.concatenate([reports for _, reports, _ in Nodes(network.site, network.rules).run(counts)])
    return Engine(network).advance(reports[:, None]).held


def measure(hidden: int, earlier: str, later: str, folder: Path) -> list[dict[str, object]]:
    flags = ("--label", "event", "--model", "slstm", "--hidden", hidden, "--no-report")
    ours = motefuse("train", earlier, *flags, "-o", folder / "site.mfb", repeats=1).seconds
    theirs = process(sys.executable, TORCH_PEER, earlier, later, hidden, folder / "f1", repeats=1).seconds
    bundle = trainer.Bundle.load(folder / "site.mfb")
    f1, their_f1 = trainer.evaluate(bundle, later, "event").f1, float((folder / "f1").read_text())

    network, ungated = bundle.network, scale_gates(bundle.network, 0, 0)
    words = held_words(network, later)
    call, whole = kernel_microseconds(network, words)
    sessions = peer_sessions(words.shape[2], hidden, folder)
    peer_call, peer_whole = np.min([peer_microseconds(one, words, hidden) for one in sessions], axis=0)
    dense = kernel_microseconds(ungated, held_words(ungated, later))[1]

    is_papers = hidden == PAPERS_UNITS
    name = f"times faster at {hidden} LSTM units"
    return [
        figure(
            f"{name}: one call",
            peer_call / call,
            10,
            beside=f"{call:.3g} µs against {peer_call:.3g} for onnxruntime",
            main=is_papers,
        ),
        figure(
            f"{name}: a whole log",
            peer_whole / whole,
            5,
            beside=f"{whole:.3g} µs a tick against {peer_whole:.3g} for onnxruntime",
            main=is_papers,
        ),
        figure(
            f"{name}: the gates alone",
            dense / whole,
            5,
            beside=f"{dense:.3g} µs a tick for the kernel ungated",
        ),
        figure(
            f"{name}: training",
            theirs / ours,
            5 if is_papers else None,
            beside=f"{ours:.3g} s and F1 {f1:.2f}, against {theirs:.3g} s and {their_f1:.2f} for PyTorch",
        ),
    ]


def main(earlier: str, later: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        flags = ("--label", "event", "--model", "slstm", "--no-report", "-o", folder / "site.mfb")
        motefuse("train", earlier, *flags, repeats=1)  # so that the kernels are cached
        show(
            [
                row
                for hidden in (PAPERS_UNITS, DEFAULT_UNITS)
                for row in measure(hidden, earlier, later, folder)
            ]
        )


if __name__ == "__main__":
    use_one_core()
    main(*(str(shared(f"data/water/{part}.csv.gz")) for part in ("train", "test")))
