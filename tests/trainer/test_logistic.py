"""Logistic fusion, against the Bayes error for a decaying target."""

import numpy as np
import pytest

import motefuse_trainer as trainer
from exact_errors import target_count_laws
from motefuse.codes import ALARM
from motefuse.engine import Engine
from motefuse_node.rule.word import BIT, KNOWN
from motefuse_trainer.research import simulate

POWERS = (1500, 900, 500, 300, 200, 100, 50, 20)
BAYES = {
    100: (7.7e-7, 3.5e-5, 6.2e-4, 0.00383, 0.01098, 0.04310, 0.11006, 0.22108),
    50: (2.7e-5, 3.3e-4, 0.00261, 0.00999, 0.02325, 0.06910, 0.14317, 0.25374),
}
QUICK = {(100, 500), (50, 100)}


@pytest.mark.parametrize(
    ("fewest", "power", "bayes"),
    [
        pytest.param(fewest, power, bayes, marks=() if (fewest, power) in QUICK else pytest.mark.slow)
        for fewest, row in BAYES.items()
        for power, bayes in zip(POWERS, row, strict=True)
    ],
)
def test_the_error_is_close_to_the_least_possible(fewest, power, bayes):
    reporting = np.arange(fewest, 101)
    quiet, loud = target_count_laws(power, reporting)
    assert np.minimum(quiet, loud).sum() / 2 == pytest.approx(bayes, rel=0.05)

    log = simulate("target", rows=40_000, power=power, fewest_reporting=fewest, bits=True)
    network = trainer.train(log, "event", model="logistic", miss_cost=1).bundle.network
    # Every number of reports and of ones, on sensors drawn at random, through the deployed engine.
    places = np.random.default_rng(0).permuted(np.tile(np.arange(100), (20, len(reporting), 101, 1)), axis=-1)
    words = (places < reporting[:, None, None]) * (KNOWN | BIT * (places < np.arange(101)[:, None]))
    decisions = Engine(network).advance(words.reshape(-1, 1, 100).astype(np.int32)).decisions
    alarm = (decisions == ALARM).reshape(words.shape[:3]).mean(axis=0)
    assert (quiet * alarm + loud * (1 - alarm)).sum() / 2 <= max(1.05 * bayes, bayes + 0.0002)
