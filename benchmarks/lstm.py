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
from measuring import best_seconds, figure, process, shared, show, use_one_core
from motefuse.arrays import Ints
from motefuse.engine import Engine
from motefuse.network import Network
from motefuse_trainer.api import read_recording
from motefuse_trainer.dataset.timeline import lay_out
from motefuse_trainer.replay.gates import scale_gates
from motefuse_trainer.replay.network import Nodes

STREAMED_TICKS = 20_000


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


def main(earlier: str, later: str) -> None:
    steps, trainings = [], []
    for hidden in (128, 32):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            flags = (
                "--label",
                "event",
                "--model",
                "slstm",
                "--hidden",
                hidden,
                "--no-report",
                "-o",
                folder / "site.mfb",
            )
            ours = process(sys.executable, "-m", "motefuse_deploy", "train", earlier, *flags, repeats=2)
            peer = Path(__file__).parent / "peers" / "torch_lstm.py"
            theirs = process(sys.executable, peer, earlier, later, hidden, folder / "f1", repeats=1)
            bundle = trainer.Bundle.load(folder / "site.mfb")
            trainings.append(
                {
                    "units": hidden,
                    "motefuse s": ours.seconds,
                    "F1": trainer.evaluate(bundle, later, "event").f1,
                }
                | {"PyTorch s": theirs.seconds, "its F1": float((folder / "f1").read_text())}
                | {"times faster": theirs.seconds / ours.seconds}
            )
            network, ungated = bundle.network, scale_gates(bundle.network, 0, 0)
            words = held_words(network, later)
            sessions = peer_sessions(words.shape[2], hidden, folder)
        call, whole = kernel_microseconds(network, words)
        peer_call, peer_whole = np.min(
            [peer_microseconds(session, words, hidden) for session in sessions], axis=0
        )
        dense = kernel_microseconds(ungated, held_words(ungated, later))[1]
        steps += [
            {
                "units": hidden,
                "what": what,
                "kernel µs": own,
                "beside": peer,
                "its µs": other,
                "times faster": other / own,
            }
            for what, own, peer, other in (
                ("one call", call, "onnxruntime", peer_call),
                ("whole log", whole, "onnxruntime", peer_whole),
                ("whole log", whole, "kernel ungated", dense),
            )
        ]
    leads = [row["times faster"] for row in (*steps[:3], trainings[0])]
    names = ("one call", "a whole log", "a whole log, beside the ungated kernel", "training")
    show(
        [
            figure(f"times faster at 128 units: {name}", lead, least)
            for name, lead, least in zip(names, leads, (8, 2, 5, 5), strict=True)
        ]
    )
    show(steps)
    show(trainings)


if __name__ == "__main__":
    use_one_core()
    main(*(str(shared(f"data/water/{part}.csv.gz")) for part in ("train", "test")))
