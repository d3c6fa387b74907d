"""Designs, against exact errors of the Gaussian example."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import motefuse_trainer as trainer
from command import motefuse
from exact_errors import gaussian_densities, vote_error
from motefuse_trainer.research import Link, VoteRule, design, simulate

FLIPS = (0, 0.05, 0.15, 0.3)
OPTIMA = {
    (2, "k-of-l"): (0.249478, 0.279497, 0.335311, 0.410112),
    (10, "k-of-l"): (0.141447, 0.155869, 0.196439, 0.299281),
    (100, "k-of-l"): (0.061479, 0.065558, 0.077632, 0.121774),
    (2, "band"): (0.249478, 0.279497, 0.335311, 0.410112),
    (10, "band"): (0.141447, 0.155869, 0.196439, 0.299281),
    (100, "band"): (0.051426, 0.056786, 0.071926, 0.121320),
    (2, "and"): (0.249478, 0.279497, 0.335500, 0.410562),
    (2, "or"): (0.251256, 0.280395, 0.335311, 0.410111),
    (2, "xor"): (0.281849, 0.323298, 0.393106, 0.465096),
    (2, "table"): (0.249478, 0.279497, 0.335311, 0.410112),
    (10, "auto"): (0.141447, 0.155869, 0.196439, 0.299281),
}
CASES = [(*key, flip, best) for key, row in OPTIMA.items() for flip, best in zip(FLIPS, row, strict=True)]
CASES += [
    pytest.param(1000, fusion, 0.05, best, marks=pytest.mark.slow)
    for fusion, best in (("k-of-l", 0.039597), ("band", 0.019860))
]


def error(found, *conditions):
    return vote_error(found.intervals, found.fusion.tables(), *conditions)


def test_the_quadrature_gives_the_known_optimum():
    tables = VoteRule.at_least(6, 10).tables()
    assert vote_error([(-np.inf, 0.3718, False)] * 10, tables, 0.05) == pytest.approx(0.155869, abs=1e-6)


@pytest.mark.parametrize(("sensors", "fusion", "flip", "best"), CASES)
def test_a_design_reaches_the_optimum(sensors, fusion, flip, best):
    found = design(*gaussian_densities(sensors), fusion=fusion, links=Link(flip, flip))
    assert error(found, flip) == pytest.approx(best, abs=0.002)


@pytest.mark.parametrize(
    ("sensors", "flip", "best"),
    [(2, 0, 0.249478), (10, 0, 0.141447), (10, 0.15, 0.196439), (100, 0, 0.051426)],
)
def test_the_command_line_does_as_well_from_a_log(tmp_path, sensors, flip, best):
    log, site, bundle = (tmp_path / name for name in ("log.csv", "site.toml", "site.mfb"))
    motefuse("simulate", "gaussian", "--sensors", sensors, "-o", log)
    site.write_text(
        "".join(f"[channels.s{n + 1}]\nflip_to_one = {flip}\nflip_to_zero = {flip}\n" for n in range(sensors))
    )
    motefuse(
        "train", log, "--label", "event", "--model", "vote", "--miss-cost", 1, "--site", site, "-o", bundle
    )
    network = trainer.Bundle.load(bundle).network
    intervals = [
        ((rule.low - 0.5) * channel.resolution, (rule.high + 0.5) * channel.resolution, rule.inside)
        for rule, channel in zip(network.rules, network.site.channels.values(), strict=True)
    ]
    assert vote_error(intervals, network.tables, flip) == pytest.approx(best, abs=0.003)
    if not flip:
        later = simulate("gaussian", sensors=sensors, rows=40_000, seed=1)
        alarm = trainer.predict(bundle, later)["decision"] == "alarm"
        assert (alarm != (later["event"] == 1)).mean() == pytest.approx(best, abs=0.007)


GAINS = np.array([1.6, -1.2, 0.9, -0.5, 0.4, 0.0, 2.0, 0.7, 1.0, -0.8])
BAD_LINK = np.where(np.arange(10) == 6, 0.45, 0.02)


def test_on_unlike_sensors_a_design_beats_counting_and_gains_from_knowing_its_links():
    noise = 0.6 * np.eye(10)
    densities = (
        stats.multivariate_normal(0 * GAINS, noise),
        stats.multivariate_normal(GAINS, noise + 0.4 * np.outer(GAINS, GAINS)),
    )
    links = [Link(flip, flip) for flip in BAD_LINK]
    aware, counting, unaware = (
        error(design(*densities, **how), BAD_LINK, GAINS)
        for how in ({"links": links}, {"links": links, "fusion": "k-of-l"}, {})
    )
    assert aware < counting - 0.005
    assert aware < unaware - 0.005


def test_sensors_that_change_only_in_variance_get_two_thresholds():
    quiet, loud = stats.multivariate_normal(np.zeros(4), 1), stats.multivariate_normal(np.zeros(4), 4)
    found = design(quiet, loud)
    assert all(np.isfinite([low, high]).all() for low, high, _ in found.intervals)
    readings = [each.rvs(50_000, random_state=1) for each in (quiet, loud)]
    false_alarm, detection = (found.fusion.decide(found.bits(each)).mean() for each in readings)
    assert (false_alarm + 1 - detection) / 2 < 0.23


def test_costs_and_priors_move_one_sensors_threshold_to_the_likelihood_ratio():
    found = design(stats.norm(0, 1), stats.norm(2, 1), event_prior=0.2, miss_cost=2, false_alarm_cost=3)
    assert found.intervals[0].high == pytest.approx(1 + np.log(6) / 2, abs=0.08)


def test_a_share_of_those_reporting_beats_a_count_when_reports_go_missing():
    def gappy(seed):
        log, random = simulate("gaussian", sensors=30, seed=seed), np.random.default_rng(seed)
        silent = random.random((30, len(log))) < random.uniform(0, 0.6, len(log))
        return log.with_columns(pl.when(~pl.Series(gone)).then(f"s{n}") for n, gone in enumerate(silent, 1))

    share, count = (
        trainer.evaluate(
            trainer.train(gappy(0), "event", fusion=fusion, miss_cost=1).bundle, gappy(1), "event"
        ).f1
        for fusion in ("fraction", "k-of-l")
    )
    assert share > count + 0.01


@pytest.mark.parametrize(
    "fusion",
    [
        VoteRule.at_least(3, 4),
        VoteRule.fraction(0.75, 4),
        VoteRule.table([n.bit_count() > 2 for n in range(16)]),
    ],
)
def test_one_fixed_rule_in_three_forms_gets_equally_good_sensors(fusion):
    flips = np.array([0, 0.05, 0.1, 0.2])
    best = min(
        vote_error([(-np.inf, t, False)] * 4, VoteRule.at_least(3, 4).tables(), flips)
        for t in np.linspace(-1, 1, 41)
    )
    found = design(*gaussian_densities(4), fusion=fusion, links=[Link(flip, flip) for flip in flips])
    assert found.fusion is fusion
    assert vote_error(found.intervals, VoteRule.at_least(3, 4).tables(), flips) < best + 0.002


def test_a_design_allows_for_lost_reports():
    found = design(*gaussian_densities(20), fusion="k-of-l", links=Link(loss=0.5))
    assert found.fusion.high < design(*gaussian_densities(20), fusion="k-of-l").fusion.high - 3
