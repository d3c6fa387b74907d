"""The plans for designing a vote, simplest first, and the search that runs a plan."""

import re
from dataclasses import dataclass

from motefuse.errors import MotefuseError
from motefuse_trainer.models.bits.links import Links
from motefuse_trainer.models.bits.samples import Samples
from motefuse_trainer.models.bits.search import common_rate_cuts, own_best_cuts, sweep
from motefuse_trainer.models.bits.sensor import Cut
from motefuse_trainer.models.vote.count_fusion import COUNT_FAMILIES, CountFusion
from motefuse_trainer.models.vote.rule import MOST_TABLE_SENSORS, VoteRule
from motefuse_trainer.models.vote.table_fusion import TableFusion
from motefuse_trainer.models.vote.weight_fusion import WeightFusion

FAMILIES = (*COUNT_FAMILIES, "weights", "table")
_SWEEPS = 6
_USUAL_TABLE_SENSORS = 8  # with more, a table has more entries than most logs can fill


@dataclass(frozen=True)
class Plan:
    name: str
    fusion: str | VoteRule  # a family to fit, or a rule to keep
    sweeps: int  # with 0, all sensors share one false-alarm rate

    def __str__(self) -> str:
        return f"{self.name}, {'own rules' if self.sweeps else 'one false-alarm rate'}"


def plans(fusion: str | VoteRule, sensors: int, gaps: bool) -> list[Plan]:
    """List the plans to try. `gaps` says that reports go missing."""
    if isinstance(fusion, VoteRule):
        if len(fusion.weights) != sensors:
            raise MotefuseError(
                f"The fusion rule is for {len(fusion.weights)} sensors, and there are {sensors}."
            )
        choices: dict[str, str | VoteRule] = {"the given rule": fusion}
    elif fusion == "auto":
        offered = {"fraction": gaps, "table": sensors <= _USUAL_TABLE_SENSORS}
        choices = {family: family for family in FAMILIES if offered.get(family, True)}
    else:
        choices = {fusion: parse_fusion(fusion, sensors)}
    return [Plan(name, choice, sweeps) for sweeps in (0, _SWEEPS) for name, choice in choices.items()]


def parse_fusion(text: str, sensors: int) -> str | VoteRule:
    text = text.strip().lower()
    if text == "table" and sensors > MOST_TABLE_SENSORS:
        raise MotefuseError(f"A table fuses up to {MOST_TABLE_SENSORS} sensors, not {sensors}. Try weights.")
    if text in FAMILIES:
        return text
    if text == "xor":
        return VoteRule.parity(sensors)
    text = {"or": "1", "and": str(sensors)}.get(text, text)
    if text.isdecimal() and 1 <= int(text) <= sensors:
        return VoteRule.at_least(int(text), sensors)
    if (share := re.fullmatch(r"(\d+(?:\.\d+)?) ?%", text)) and 0 < float(share[1]) <= 100:
        return VoteRule.fraction(float(share[1]) / 100, sensors)
    raise MotefuseError(
        f"{text!r} is not a fusion rule. Give auto, and, or, xor, {', '.join(FAMILIES)}, a count from 1 to "
        f"{sensors}, or a share such as 60%."
    )


class Search:
    """Designs for one set of samples and costs."""

    def __init__(self, samples: Samples, links: Links, miss_cost: float) -> None:
        self._samples, self._links, self._miss_cost = samples, links, miss_cost

    def run(self, plan: Plan) -> tuple[list[Cut], VoteRule]:
        fusion = self.fusion(plan.fusion)
        found, key = self._samples.starting_cuts, (plan.fusion, self._miss_cost, self._links.each)
        if key not in found:
            found[key] = common_rate_cuts(self._samples, fusion)
        starts = [found[key]]
        if plan.sweeps:
            starts.append(own_best_cuts(self._samples, self._miss_cost))
        ends = [
            (sweep(self._samples, start, fusion, plan.sweeps), fusion.rule, fusion.benefit)
            for start in starts
        ]
        cuts, rule, _ = max(ends, key=lambda end: end[2])
        return cuts, rule

    def fusion(self, wanted: str | VoteRule) -> CountFusion | WeightFusion | TableFusion:
        samples, links = self._samples, self._links
        gain = samples.gain(self._miss_cost)
        if wanted in COUNT_FAMILIES:
            return CountFusion(samples.known, gain, links, wanted)
        if isinstance(wanted, str):
            return (
                WeightFusion(samples, gain, links)
                if wanted == "weights"
                else TableFusion(samples, self._miss_cost, links)
            )
        small = len(wanted.weights) <= MOST_TABLE_SENSORS
        if wanted.counts_ones and (links.alike or not small):
            return CountFusion(samples.known, gain, links, wanted)
        # A table takes a missing report for a 0, which is right only if a 0 adds nothing.
        if small and (not wanted.weights[:, 0].any() or (samples.known.all() and links.arrives.min() == 1)):
            return TableFusion(samples, self._miss_cost, links, wanted)
        return WeightFusion(samples, gain, links, wanted)


def fixed_count(fusion: str, channels: int) -> int:
    """The number of ones that a fusion rule such as `or` needs, or 0 if it is not just a count."""
    rule = parse_fusion(fusion, channels)
    return rule.high + 1 if isinstance(rule, VoteRule) and rule.counts_ones and len(rule.pattern) == 1 else 0
