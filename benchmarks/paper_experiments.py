"""Redraws the one-bit papers' experiments into a folder. Each point is measured on fresh trials."""

import sys
from collections.abc import Iterator
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
from scipy import stats

import motefuse_trainer as trainer
from motefuse.arrays import Flags, Floats
from motefuse_trainer.research import Link, design, simulate
from motefuse_trainer.scenarios.gaussian import NOISE_VARIANCE, SIGNAL_MEAN, SIGNAL_VARIANCE

SENSORS, FLIPS = (2, 10, 100), (0, 0.05, 0.15, 0.3)
MISS_COSTS = np.geomspace(1 / 16, 16, 9)
POWERS = (1500, 900, 500, 300, 200, 100, 50, 20)
TRIALS = 40_000
PAPER_SAMPLES = 2000


def nearest_neighbour_bits(samples: Floats, alarms: Flags, readings: Floats) -> Flags:
    """The paper's rule: send the centralised decision on the sample nearest to one's own reading."""
    bits = np.empty(readings.shape, np.bool_)
    for sensor, own in enumerate(samples.T):
        order = np.argsort(own)
        bits[:, sensor] = alarms[order][
            np.searchsorted((own[order][1:] + own[order][:-1]) / 2, readings[:, sensor])
        ]
    return bits


def roc_points(sensors: int) -> Iterator[tuple[int, float, str, float, float, float]]:
    random = np.random.default_rng(sensors)
    noise = NOISE_VARIANCE * np.eye(sensors)
    quiet = stats.multivariate_normal(np.zeros(sensors), noise)
    loud = stats.multivariate_normal(np.full(sensors, SIGNAL_MEAN), noise + SIGNAL_VARIANCE)
    samples, trials = (
        np.concatenate([each.rvs(size // 2, random) for each in (quiet, loud)])
        for size in (PAPER_SAMPLES, TRIALS)
    )
    sample_odds, trial_odds = (loud.logpdf(each) - quiet.logpdf(each) for each in (samples, trials))
    for cost in MISS_COSTS:
        papers = nearest_neighbour_bits(samples, sample_odds > -np.log(cost), trials)
        for flip in FLIPS:
            flipped = random.random(trials.shape) < flip
            ours = design(quiet, loud, links=Link(flip, flip), miss_cost=cost)
            for method, alarm in {
                "centralised": trial_odds > -np.log(cost),
                "motefuse": ours.fusion.decide(ours.bits(trials) ^ flipped),
                "paper, deployed": 2 * (papers ^ flipped).sum(axis=1) > sensors,
            }.items():
                yield sensors, flip, method, cost, *alarm.reshape(2, -1).mean(axis=1)


def draw_rocs(folder: Path) -> None:
    columns = ["sensors", "flip", "method", "miss_cost", "false_alarm", "detection"]
    points = pl.DataFrame(
        [point for sensors in SENSORS for point in roc_points(sensors)], columns, orient="row"
    )
    points.write_csv(folder / "roc.csv")
    figure, axes = plt.subplots(len(SENSORS), len(FLIPS), figsize=(13, 9), sharex=True, sharey=True)
    for (sensors, flip, method), curve in points.sort("false_alarm", "detection").group_by(columns[:3]):
        plot = axes[SENSORS.index(sensors), FLIPS.index(flip)]
        colour = {"centralised": "0.5", "motefuse": "C0", "paper, deployed": "C1"}[method]
        plot.plot(curve["false_alarm"], curve["detection"], ".-", color=colour, label=method)
        plot.set_title(f"{sensors} sensors, links flip {flip:.0%}")
    axes[0, 0].legend()
    figure.supxlabel("Probability of a false alarm")
    figure.supylabel("Probability of detection")
    figure.tight_layout()
    figure.savefig(folder / "roc.png")


def target_errors(power: float, fewest: int) -> dict[str, float]:
    earlier, later = (
        simulate("target", rows=rows, seed=seed, power=power, fewest_reporting=fewest, bits=True)
        for seed, rows in enumerate((20_000, 200_000))
    )
    errors = {}
    for method, how in {"logistic": {"model": "logistic"}, "K/N, tuned": {"fusion": "fraction"}}.items():
        bundle = trainer.train(earlier, "event", miss_cost=1, **how).bundle
        errors[method] = (
            (trainer.predict(bundle, later)["decision"] == "alarm") != (later["event"] == 1)
        ).mean()
    # The counting rule sets its threshold for a false-alarm rate of 0.001, by the exact binomial tail.
    bits = later.drop("time", "event").to_numpy()
    alarm = (
        np.nansum(bits, axis=1) > stats.binom.isf(0.001, np.arange(101), 0.05)[np.isfinite(bits).sum(axis=1)]
    )
    return errors | {"counting": np.mean(alarm != later["event"].to_numpy())}


def draw_targets(folder: Path) -> None:
    rows = [
        (fewest, power, method, error)
        for fewest in (100, 50)
        for power in POWERS
        for method, error in target_errors(power, fewest).items()
    ]
    errors = pl.DataFrame(rows, ["fewest_reporting", "power", "method", "error"], orient="row")
    errors.write_csv(folder / "target.csv")
    figure, axes = plt.subplots(1, 2, figsize=(11, 4.5), sharey=True)
    for (fewest, method), curve in errors.filter(pl.col("error") > 0).group_by(
        "fewest_reporting", "method", maintain_order=True
    ):
        plot = axes[int(fewest < 100)]
        plot.loglog(curve["power"], curve["error"], ".-", label=method)
        plot.set(
            title="All 100 sensors report" if fewest == 100 else "50 to 100 report",
            xlabel="Power of the target",
        )
    axes[0].set_ylabel("Probability of error")
    axes[0].legend()
    figure.tight_layout()
    figure.savefig(folder / "target.png")


if __name__ == "__main__":
    output = Path(sys.argv[1])
    output.mkdir(parents=True, exist_ok=True)
    draw_rocs(output)
    draw_targets(output)
