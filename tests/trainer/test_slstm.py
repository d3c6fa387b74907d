from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import motefuse_trainer as trainer
from command import motefuse
from dense_lstm import dense_probabilities
from motefuse.engine import Engine
from motefuse.models.base import Model
from motefuse.rules import Rule
from motefuse_node.rule.counts import FEATURE_LIMIT
from motefuse_node.rule.evidence import NAT
from motefuse_node.rule.word import FLAG_BITS, KNOWN
from motefuse_trainer.api import read_recording
from motefuse_trainer.evaluation import LabelledLog, score
from motefuse_trainer.exporting.bundling import make_bundle, random_words
from motefuse_trainer.models.slstm.cell import new_train_state
from motefuse_trainer.models.slstm.trials import Trial
from motefuse_trainer.models.value_features import ValueFeatures
from motefuse_trainer.replay.gates import scale_gates
from motefuse_trainer.research import simulate
from shared_data import water_earlier_and_later
from trained import water_bundle


def run(network, words):
    model = network.build_model()
    return model.infer(words, model.new_state(words.shape[1]))


def at_its_limits(network):
    """Weights, biases and gains as large as a bundle may have."""
    random, tables = np.random.default_rng(0), dict(network.tables)
    tables["weights"] = random.choice(np.int32([-127, 127]), tables["weights"].shape)
    tables["bias"] = random.choice(np.int32([-(1 << 24), 0, 0, 0, 1 << 24]), tables["bias"].shape)
    tables["gains"] = np.int32([1 << 30, 1, *tables["gains"][2:]])
    return replace(network, tables=tables)


@pytest.mark.parametrize("change", [lambda network: network, at_its_limits])
def test_with_no_thresholds_the_kernel_is_the_dense_network(change):
    network = scale_gates(change(water_bundle("slstm").network), 1, 0)
    words = random_words(network, ticks=1000, clusters=1000)
    assert (words >> 4).max() == FEATURE_LIMIT
    assert np.array_equal(run(network, words), dense_probabilities(network.tables, words))


@pytest.mark.parametrize("change", [lambda network: network, at_its_limits])
def test_onnxruntime_equals_the_kernel_at_any_thresholds(change):
    network = change(water_bundle("slstm").network)
    thresholds = np.random.default_rng(1).integers(0, 40, len(network.tables["weights"]), dtype=np.int32)
    network = make_bundle(replace(network, tables=network.tables | {"thresholds": thresholds})).network
    words = random_words(network, ticks=1000, clusters=1000)
    expected = run(network, words)
    assert len(np.unique(expected)) > 100 or change is at_its_limits
    assert np.array_equal(run(network.on_runtime("onnx"), words), expected)


def test_a_settled_cluster_costs_nothing():
    network = water_bundle("slstm").network
    model = network.build_model()
    state, calm = model.new_state(1), np.full((2000, 1, 6), 1, np.int32)
    model.infer(calm, state)
    assert 0 < model.steps_run < 1000


def test_it_names_the_channel_that_moved():
    network = water_bundle("slstm").network
    engine, words = Engine(network), np.tile(network.tables["centres"] << 4 | 1, (5, 1, 1))
    words[:, 0, 2] += 16 * NAT << 4
    engine.advance(words)
    assert engine.because(0) == ["pH"]


def test_a_horizon_is_learnt_where_something_foretells_the_event():
    event = np.arange(12_000) % 100 >= 70
    omen = np.roll(event, -10) + np.random.default_rng(0).normal(0, 0.05, len(event))
    log = pl.DataFrame({"time": np.arange(len(event)), "omen": omen, "event": event})
    bundle = trainer.train(log, "event", model="slstm", horizon_ticks=10).bundle
    alarm = (trainer.predict(bundle, log)["decision"] == "alarm").to_numpy()
    by_phase = alarm.reshape(-1, 100).mean(axis=0)
    assert by_phase[62:90].min() > 0.95  # the omen lasts from 60 to 90, and the event starts at 70
    assert by_phase[15:60].max() < 0.05  # evidence fades for some ticks after so large a step
    assert trainer.evaluate(bundle, log, "event").f1 > 0.8


def test_evaluate_shows_what_the_gates_save():
    result = trainer.evaluate(water_bundle("slstm"), simulate("water", rows=9000, seed=5), "event")
    by_factors = {(each.step_factor, each.threshold_factor): each for each in result.gating}
    wide_open, own = by_factors[0, 0], by_factors[1, 1]
    assert own.f1 == result.f1 > 0.7  # measured 0.89
    assert own.fewer_messages > 2 * wide_open.fewer_messages  # measured 31 times
    assert own.rows_skipped > wide_open.rows_skipped + 0.15  # measured 0.56 more


class FloatLstm(Model):
    def __init__(self, tables):
        self._tables, self._held = tables, []

    def infer(self, held, state):
        self._held.append(held)
        return dense_probabilities(self._tables, np.concatenate(self._held), exact=False)[-len(held) :]

    def contributions(self, held, alarm_classes):
        raise NotImplementedError


@pytest.mark.slow
def test_water():
    earlier, later = water_earlier_and_later()
    results = []
    for seed in range(3):
        network = trainer.train(earlier, "event", model="slstm", seed=seed).bundle.network
        log = read_recording(later, trainer.LogOptions(label="event"), (), print)
        labelled = [LabelledLog.of(log, network)]
        gated, floating = score(network, labelled), score(network, labelled, FloatLstm(network.tables))
        results.append((gated.f1, floating.f1, gated.fewer_messages))
    print(results)
    gated, floating, fewer = np.transpose(results)
    assert gated.mean() >= 0.65  # measured 0.84 to 0.86 for single seeds
    assert gated.mean() >= floating.mean() - 0.03  # measured the same
    assert fewer.min() >= 20  # measured 40 to 41


def test_gates_on_the_nodes_leave_the_most_energy(tmp_path):
    water_bundle("slstm").save(tmp_path / "site.mfb")
    motefuse("simulate", "water", "--rows", 3000, "-o", tmp_path / "log.csv")
    motefuse(
        "simulate",
        "energy",
        "--bundle",
        tmp_path / "site.mfb",
        "--log",
        tmp_path / "log.csv",
        "-o",
        tmp_path / "e.csv",
    )
    joules = pl.read_csv(tmp_path / "e.csv").filter(round=100)["joules"].to_list()
    assert joules == sorted(set(joules))
    assert joules[-1] < 50
    assert (tmp_path / "e.png").read_bytes().startswith(b"\x89PNG")


def test_a_gate_that_would_hide_the_events_is_not_chosen():
    """One hidden unit carries the events, and moves by between 8 and 32 of its steps."""
    labels = (np.arange(400) % 100 >= 70).astype(np.int32)
    values = ValueFeatures([Rule(sends_value=True)], np.zeros(1, np.int32), np.full(1, 1000.0), np.zeros(1))
    matrix, bias = np.zeros((4, 5)), np.array([-8, 8, 0, 0, -0.1])
    matrix[0, 2], matrix[3, 4] = 1, 1.5
    trial = Trial((150 * labels[:, None] << FLAG_BITS) | KNOWN, labels, values, 2)
    weights = new_train_state(matrix, bias)
    assert [trial.mcc(weights, threshold) for threshold in (32, 8, 0)] == pytest.approx([0, 1, 1])
    assert trial.largest_threshold(weights, (32, 8, 4)) == 8
    assert trial.largest_threshold(weights, (64, 32)) == 0
