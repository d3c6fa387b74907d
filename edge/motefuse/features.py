"""The features that a rule can compute from a reading, as the head and the trainer need to know them.

`motefuse_node.rule` computes each feature. Everything else that depends on which one a rule has is here.
"""

from typing import Protocol

from motefuse.durations import duration
from motefuse.rules import Rule
from motefuse_node.rule import DISTANCE, LEVEL


class Feature(Protocol):
    follows_drift: bool  # whether a slow change of the reading's level leaves the feature unchanged

    def describe(self, rule: Rule, period_seconds: float) -> str:
        """A phrase for `inspect`, which fits in "sends 1 when ... is above 3"."""

    def usual_value(self, rule: Rule) -> int:
        """The feature's value in normal times, in counts."""

    def slowest_ramp(self, rule: Rule) -> float:
        """The slowest steady rise that the rule reports, in counts a tick; 0 if it reports any."""


class Level:
    """The reading itself."""

    follows_drift = False

    def describe(self, rule: Rule, period_seconds: float) -> str:
        return "the reading"

    def usual_value(self, rule: Rule) -> int:
        return rule.guard_home

    def slowest_ramp(self, rule: Rule) -> float:
        return 0.0


class Distance:
    """The reading minus its baseline, which is an exponential moving average."""

    follows_drift = True

    def describe(self, rule: Rule, period_seconds: float) -> str:
        return f"the reading less its {duration(period_seconds * 2**rule.baseline_shift)} baseline"

    def usual_value(self, rule: Rule) -> int:
        return 0

    def slowest_ramp(self, rule: Rule) -> float:
        # A baseline lags a ramp by its speed times 2^shift, and falls behind once that passes its clip.
        lag = rule.step if rule.sends_value else min(abs(rule.low), abs(rule.high))
        return min(lag + 1, rule.baseline_clip) / (1 << rule.baseline_shift)


FEATURES: dict[int, Feature] = {LEVEL: Level(), DISTANCE: Distance()}


def feature_of(rule: Rule) -> Feature:
    return FEATURES[rule.feature]
