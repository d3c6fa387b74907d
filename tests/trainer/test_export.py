import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import psutil
import pytest

import motefuse_trainer as trainer
from command import motefuse, refusal
from guide import Guide
from motefuse_trainer.exporting.bundling import make_bundle, random_words
from motefuse_trainer.research import VoteRule, simulate
from trained import water_bundle

MODELS = ["vote", "logistic", "enn", "slstm"]


@pytest.mark.parametrize("model", MODELS)
def test_a_model_exports_and_predicts_alike_under_onnxruntime(tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    water_bundle(model).save("site.mfb")
    motefuse("export", "site.mfb", "out")
    graph = onnx.load("out/model.onnx")
    onnx.checker.check_model(graph, full_check=True)
    assert (graph.ir_version, [(each.domain, each.version) for each in graph.opset_import]) == (8, [("", 17)])
    tables = json.loads(Path("out/tables.json").read_text())
    assert tables["tables"] == {
        name: table.tolist() for name, table in water_bundle(model).network.tables.items()
    }
    assert len(tables["rules"]) == 6

    motefuse("simulate", "water", "--rows", 3000, "-o", "log.csv")
    motefuse("predict", "site.mfb", "log.csv", "-o", "native.csv")
    motefuse("predict", "site.mfb", "log.csv", "-o", "onnx.csv", "--runtime", "onnx")
    assert "alarm" in Path("native.csv").read_text()
    assert Path("onnx.csv").read_text() == Path("native.csv").read_text()


@pytest.mark.parametrize(
    "rule",
    [
        VoteRule.parity(6),
        VoteRule.outside(2, 4, 6),
        VoteRule.fraction(0.5, 6),
        VoteRule.table([0, 1, 1, 0] * 16),
    ],
)
def test_every_kind_of_vote_exports(rule):
    network = make_bundle(replace(water_bundle("vote").network, tables=rule.tables())).network
    words = random_words(network, 300, 20, seed=1)
    alarm = network.on_runtime("onnx").build_model().infer(words, {})[..., 1] > 0
    assert np.array_equal(alarm.ravel(), rule.decide_words(words.reshape(-1, 6)))
    assert 0 < alarm.mean() < 1


def test_a_graph_that_is_not_the_model_is_not_exported(tmp_path):
    trainer.Bundle.of(replace(water_bundle().network, graph=water_bundle("vote").network.graph)).save(
        tmp_path / "a.mfb"
    )
    assert "disagree" in refusal("export", tmp_path / "a.mfb", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_manuals_example_of_an_own_model_works(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(Guide("training.md").blocks("python")[-1], {})
    later = simulate("water", rows=9000, seed=0)
    result = trainer.evaluate("own.mfb", later, "event")
    assert result.caught >= 3  # measured 4 of 6
    assert result.precision > 0.7

    with pytest.raises(trainer.MotefuseError, match="does not fit this network"):
        trainer.bundle_onnx("own.onnx", later.drop("pH"), "event")


def test_onnxruntime_starts_no_thread_that_could_spin():
    network = water_bundle("slstm").network.on_runtime("onnx")
    network.build_model()
    before = psutil.Process().num_threads()
    models = [network.build_model() for _ in range(5)]
    assert psutil.Process().num_threads() - before < len(models)
