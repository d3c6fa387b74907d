"""The product keeps its promises under every seed. `python -m simulation SEED` tells a seed's story."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from simulation import scenario
from simulation.runs import run_seed, story

SEEDS_A_TEST = 500


def failures(seeds, folder):
    return {seed: breaches for seed in seeds if (breaches := run_seed(seed, folder).breaches)}


def test_a_hundred_seeds_keep_every_promise(tmp_path):
    assert failures(range(100), tmp_path) == {}


@pytest.mark.parametrize(
    "seed", [6, 1716, 3272, 3634, 4002, 4801, 5279, 5410, 6151, 6406, 6488, 6558, 9332, 9411]
)
def test_a_seed_with_a_rare_order_of_faults_keeps_every_promise(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(scenario, "_draw_update", lambda *_: [])  # one more fault would change the order
    assert run_seed(seed, tmp_path).breaches == []


def test_a_power_cut_soon_after_a_push_does_not_raise_an_old_alarm_again(tmp_path):
    assert run_seed(6558, tmp_path).breaches == []


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(2437, id="a bare reading's old alarm is not raised again after a power cut"),
        pytest.param(3505, id="a node's uploads are kept while its channel moves to another"),
        pytest.param(6408, id="and while a sleeping node holds that move up"),
        pytest.param(7519, id="and while the broker restarts during it"),
        pytest.param(4968, id="a node's tick slips behind the head's during an event"),
        pytest.param(5191, id="a switch does not raise an alarm again that has just ended"),
        pytest.param(7589, id="an event is not lengthened by a switch that renames its channel"),
        pytest.param(8082, id="nor by a switch that adds a channel"),
        pytest.param(7778, id="an event's ticks under old and new rules are counted together"),
        pytest.param(8784, id="rules that come back do not revive the event in which they were left"),
    ],
)
def test_a_seed_that_meets_a_rare_moment_keeps_every_promise(seed, tmp_path):
    assert run_seed(seed, tmp_path).breaches == []


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 10_000, SEEDS_A_TEST))
def test_ten_thousand_seeds_keep_every_promise(first, tmp_path):
    assert failures(range(first, first + SEEDS_A_TEST), tmp_path) == {}


def test_a_seed_replays_exactly_in_another_process(tmp_path):
    runs = [run_seed(seed, tmp_path) for seed in range(20)]
    busiest = max(runs, key=lambda run: len({fault.kind for fault in run.world.faults.happened}))
    command = [sys.executable, "-m", "simulation", str(busiest.world.scenario.seed)]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "PYTHONHASHSEED": "1"}
    told = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout
    assert told == story(busiest) + "\n"
    for run in runs:
        assert run_seed(run.world.scenario.seed, tmp_path).world.broker.log == run.world.broker.log
