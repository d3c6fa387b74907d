"""Designing a one-bit network straight from densities or samples, for researchers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from motefuse.arrays import Flags, Floats
from motefuse.errors import MotefuseError
from motefuse.rules import Rule
from motefuse_node.rule.counts import COUNT_LIMIT, FEATURE_LIMIT
from motefuse_node.rule.word import BIT, KNOWN
from motefuse_trainer.models.bits.links import Link, Links
from motefuse_trainer.models.bits.samples import Samples, binned_sensor
from motefuse_trainer.models.vote.rule import VoteRule
from motefuse_trainer.models.vote.search import Plan, Search, plans
from motefuse_trainer.selection.select import simplest_of_cheapest

_EVEN, _ODD = slice(0, None, 2), slice(1, None, 2)  # each half of the samples is held out in turn
_LEAST_SAMPLES = 8
_TRANSMISSIONS = 4  # of each held-out sample


class Density(Protocol):
    """A joint density of all the sensors' readings, such as `scipy.stats.multivariate_normal(...)`."""

    def rvs(self, size: int, random_state: np.random.Generator) -> Any: ...

    def logpdf(self, x: Floats) -> Any: ...


class Interval(NamedTuple):
    """A sensor's rule: an interval of its own reading.

    Args:
        low: The lower end, which may be minus infinity.
        high: The upper end, which may be infinity.
        inside: Whether the sensor sends 1 inside the interval. Otherwise it sends 1 outside.

    Example:
        >>> from motefuse_trainer.research import Interval
        >>> Interval(6.5, 8.5, inside=False).high
        8.5
    """

    low: float
    high: float
    inside: bool


@dataclass(frozen=True, eq=False)
class Design:
    """The result of `design`.

    Attributes:
        intervals: Each sensor's rule.
        fusion: The rule that combines the sensors' bits.
        plan: A description of the search that was chosen.
        held_out_cost: The expected cost of a decision, on the samples that chose among the plans.

    Example:
        >>> from scipy.stats import multivariate_normal
        >>> from motefuse_trainer.research import design
        >>> normal, event = multivariate_normal([0, 0]), multivariate_normal([3, 3])
        >>> found = design(normal, event, fusion="or", samples=2000)
        >>> len(found.intervals)
        2
    """

    intervals: list[Interval]
    fusion: VoteRule
    plan: str
    held_out_cost: float

    def bits(self, readings: ArrayLike) -> Flags:
        """Return the bits that the sensors send for `readings`, an array `[samples, sensors]`."""
        return _bits(self.intervals, np.asarray(readings, float))


def design(
    normal: Density | ArrayLike,
    event: Density | ArrayLike,
    *,
    fusion: str | VoteRule = "auto",
    links: Link | Sequence[Link] = Link(),  # noqa: B008
    event_prior: float = 0.5,
    miss_cost: float = 1.0,
    false_alarm_cost: float = 1.0,
    samples: int = 20_000,
    seed: int = 0,
) -> Design:
    """Design the sensors' rules and the fusion rule that together have the least expected cost.

    Args:
        normal: The readings with no event, as a `Density` or as an array `[samples, sensors]`.
        event: The readings during an event, in the same form.
        fusion: Anything that `train --fusion` takes, or a fixed `VoteRule`.
        links: The error rates of every sensor's link, or a list with one `Link` for each sensor.
        event_prior: The probability of an event.
        miss_cost: The cost of missing an event.
        false_alarm_cost: The cost of a false alarm.
        samples: How many samples to draw, if densities are given.
        seed: The same inputs and seed give the same design.

    Example:
        >>> from scipy.stats import multivariate_normal
        >>> from motefuse_trainer.research import design
        >>> normal, event = multivariate_normal([0, 0]), multivariate_normal([3, 3])
        >>> found = design(normal, event, fusion="or", samples=2000)
        >>> found.fusion.decide(found.bits([[0, 0], [3, 3]])).tolist()
        [False, True]
    """
    if not (0 < event_prior < 1 and 0 < miss_cost < math.inf and 0 < false_alarm_cost < math.inf):
        raise MotefuseError("The prior must be between 0 and 1, and the costs above 0.")
    random = np.random.default_rng(seed)
    readings, weights = _draw(normal, event, samples, random)
    costs = np.array([(1 - event_prior) * false_alarm_cost, event_prior * miss_cost])[:, None]
    sensors = readings.shape[1]
    each_link = [links] * sensors if isinstance(links, Link) else list(links)
    if len(each_link) != sensors:
        raise MotefuseError(f"There are {sensors} sensors and {len(each_link)} links.")
    network = Links(each_link)

    options = plans(fusion, sensors, gaps=bool(network.arrives.min() < 1 or np.isnan(readings).any()))
    weights = costs * weights / weights.sum(axis=1, keepdims=True)
    held_costs = np.empty((len(options), len(readings)))
    for held, other in ((_EVEN, _ODD), (_ODD, _EVEN)):
        trial = _Designer(readings[other], weights[:, other], network)
        for option, plan in enumerate(options):
            held_costs[option, held] = _costs(
                *trial.run(plan), readings[held], weights[:, held], network, seed
            )
    best = simplest_of_cheapest(held_costs)
    intervals, rule = _Designer(readings, weights, network).run(options[best])
    return Design(intervals, rule, str(options[best]), float(held_costs[best].sum()))


def _draw(normal: Any, event: Any, samples: int, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Readings `[samples, sensors]`, and each one's weight under the two hypotheses."""
    if hasattr(normal, "logpdf") and hasattr(event, "logpdf"):
        # Importance sampling from the even mixture of the two, so that every sample informs both.
        drawn = np.concatenate([each.rvs(size=samples // 2, random_state=random) for each in (normal, event)])
        odds = np.ravel(event.logpdf(drawn) - normal.logpdf(drawn))
        return drawn.reshape(len(odds), -1), np.stack([expit(-odds), expit(odds)])
    parts = [np.asarray(each) for each in (normal, event)]
    if any(
        part.ndim != 2 or len(part) < _LEAST_SAMPLES or part.shape[1] != parts[0].shape[-1] for part in parts
    ):
        raise MotefuseError(
            f"Give two densities, or two arrays [samples, sensors] of at least {_LEAST_SAMPLES} samples."
        )
    return np.concatenate(parts, dtype=float), np.repeat(np.eye(2), [len(part) for part in parts], axis=1)


class _Designer:
    """The search, on readings rounded to counts. The costs are already in the weights."""

    def __init__(self, readings: Floats, weights: Floats, links: Links) -> None:
        normal, event = weights / weights.sum()
        self._resolutions, self._sensors = [], []
        for column in readings.T:
            known = np.isfinite(column)
            column = np.where(known, column, 0)
            self._resolutions.append(float(np.abs(column).max() or 1) / COUNT_LIMIT)
            counts = np.rint(column / self._resolutions[-1]).astype(np.int32)
            self._sensors.append(binned_sensor(Rule(), counts, known, normal, event))
        self._search = Search(Samples(self._sensors, normal, event), links, 1.0)

    def run(self, plan: Plan) -> tuple[list[Interval], VoteRule]:
        cuts, fusion = self._search.run(plan)
        rules = [sensor.rule(cut) for sensor, cut in zip(self._sensors, cuts, strict=True)]
        return [
            Interval(_edge(rule.low - 0.5, resolution), _edge(rule.high + 0.5, resolution), rule.inside)
            for rule, resolution in zip(rules, self._resolutions, strict=True)
        ], fusion


def _edge(counts: float, resolution: float) -> float:
    return counts * (resolution if abs(counts) <= FEATURE_LIMIT else math.inf)


def _bits(intervals: list[Interval], readings: Floats) -> Flags:
    low, high, inside = np.array(intervals).T
    return np.asarray((((readings >= low) & (readings <= high)) == inside) & np.isfinite(readings))


def _costs(
    intervals: list[Interval], fusion: VoteRule, readings: Floats, weights: Floats, links: Links, seed: int
) -> Floats:
    """Return each sample's share of the cost over simulated links. Every design gets the same link errors."""
    words = (np.isfinite(readings) * KNOWN | _bits(intervals, readings) * BIT).astype(np.int32)
    random = np.random.default_rng(seed)
    heard = [words] if links.perfect else (links.transmit(words, random) for _ in range(_TRANSMISSIONS))
    alarm = np.mean([fusion.decide_words(each) for each in heard], axis=0)
    return np.asarray(weights[0] * alarm + weights[1] * (1 - alarm))
