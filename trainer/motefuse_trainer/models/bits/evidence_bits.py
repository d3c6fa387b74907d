"""One bit a channel, which is a threshold on its evidence, so that a vote of the bits imitates their sum.

The bits are fitted to the sum's alarms, not to the labels. The tables flatter themselves on the rows that
they were fitted to, and the sum's threshold already allows for that.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from msgspec.structs import replace
from scipy.special import expit

from motefuse.arrays import Flags, Floats, Ints, Longs
from motefuse.jit import kernel
from motefuse.rules import Rule, rule_table
from motefuse_node.rule.evidence import NAT
from motefuse_node.rule.fields import STATE_SIZE, WORD
from motefuse_node.rule.step import bit_is_set
from motefuse_node.rule.word import BIT, FLAG_BITS, KNOWN
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.models.bits.links import Links
from motefuse_trainer.models.evidence.steps import allowance, evidence_words
from motefuse_trainer.models.evidence.tables import ChannelEvidence
from motefuse_trainer.models.job import Fit, Job, Recipe
from motefuse_trainer.parallel import map_on_cores
from motefuse_trainer.replay.metrics import FALSE_TICKS, HITS, MISSES, QUIET_TICKS, TALLY_SIZE, mcc

_SHARES = np.geomspace(1, 0.08, 20)  # the thresholds to try, as shares of the evidence that the sum needs
_LEAST_NEEDED = 0.5  # nats; a very high miss cost would otherwise put the thresholds at normal time's 0
_STRICTER_NATS = (1.5, 3, 6, 12)  # added to what the sum needs, to try to meet a false-alarm rate
_HOLD_SHARES = (0, 0.1, 0.3)  # of a typical event: how long a bit may be held, to save messages
_NEAR_BEST = 0.05  # of MCC; finer differences on the training log do not last
_SILENT_SHARE = 0.05  # a channel that sends 1 in less than this share of the alarms says nothing of them


@dataclass(frozen=True, eq=False)
class EvidenceBits:
    rules: tuple[Rule, ...]
    votes: Longs  # what each channel's 1 counts for
    needed: int  # the votes for an alarm
    # For each tick of the dataset:
    bits: Flags  # [channels, ticks]
    probability: Floats  # by the sum of the evidence
    alarm: Flags  # likewise


def evidence_recipes(
    job: Job, model: str, fit: Callable[[Job, EvidenceBits], Fit], count: int = 0
) -> list[Recipe]:
    """A few bits leave the head no threshold to tune, so for a false-alarm rate they are fitted again."""

    def fit_stricter(job: Job, nats: float) -> Fit:
        found = job.evidence()
        log_odds = -np.log(job.goal.miss_cost) if job.goal.miss_cost else found.threshold
        own_count = min(count, len(found.rules))  # an early fold may have fewer channels
        return fit(job, fit_bits(job.dataset.thinned, found, log_odds + nats, own_count))

    return [
        Recipe(model, "bits of evidence", partial(fit_stricter, nats=nats), tune_threshold=False)
        for nats in (0, *(_STRICTER_NATS if job.goal.false_alarms_per_day else ()))
    ]


def fit_bits(dataset: Dataset, found: ChannelEvidence, log_odds: float, count: int) -> EvidenceBits:
    """Find the shared threshold that best agrees with the sum passing `log_odds`.

    `count` is the number of ones that make an alarm. If it is 0, the votes are fitted too.
    """
    words = evidence_words(dataset, found.rules)
    total = (words >> FLAG_BITS).sum(axis=0) / NAT
    enough = max(_LEAST_NEEDED, log_odds - found.bias)
    alarm = total > enough
    allowed = allowance(dataset.site) * np.count_nonzero(words & KNOWN)
    links, counts = Links.of(dataset.site), np.arange(len(words))
    event_ticks = min(float(np.median(np.diff(dataset.events))), dataset.site.heartbeat_ticks)

    def attempt(share: float) -> tuple[int, Floats]:
        """The shortest hold that keeps within the allowance, and the agreement for each number of votes."""
        for hold_ticks in sorted({int(each * event_ticks) for each in _HOLD_SHARES}):
            bits, messages = run_bits(
                dataset, words, [with_bit(Rule(), share * enough, hold_ticks)] * len(words)
            )
            if messages <= allowed:
                break
        if not links.perfect:
            bits = links.transmit(words.T & KNOWN | BIT * bits.T, np.random.default_rng(0)).T & BIT != 0
        agreement = agreement_above(counts, bits.sum(axis=0), alarm, dataset.weights)
        return hold_ticks, agreement if messages <= allowed or share == 1 else np.full(len(counts), -1.0)

    # Take the fewest votes that do nearly as well as any, and the middle of the thresholds that do so.
    holds, scores = map(np.array, zip(*map_on_cores(attempt, _SHARES), strict=True))
    if count:
        scores[:, counts != count - 1] = -np.inf
    good = scores >= scores.max() - _NEAR_BEST
    needed = int(good.any(axis=0).argmax()) + 1
    places = np.flatnonzero(good[:, needed - 1])
    chosen = places[len(places) // 2] if scores.max() > 0 else 0
    rules = [with_bit(rule, _SHARES[chosen] * enough, int(holds[chosen])) for rule in found.rules]
    votes = np.ones(len(words), np.int64)
    if needed > 1 and not count:
        # A channel that says nothing of these events keeps its bit for those of a new kind, and alarms alone.
        shares = run_bits(dataset, words, rules)[0][:, alarm].mean(axis=1)
        for channel in np.flatnonzero(shares < _SILENT_SHARE):
            rules[channel], votes[channel] = with_bit(rules[channel], enough), needed
    bits, _ = run_bits(dataset, words, rules)
    return EvidenceBits(tuple(rules), votes, needed, bits, expit(total + found.bias), alarm)


def agreement_above(cuts: Floats | Longs, scores: Floats | Longs, alarm: Flags, weights: Floats) -> Floats:
    """For each of some rising cuts, the MCC of a score above it with `alarm`."""
    places, tallies = np.searchsorted(cuts, scores), np.zeros((len(cuts), TALLY_SIZE))
    for kind, below, above in ((alarm, MISSES, HITS), (~alarm, QUIET_TICKS, FALSE_TICKS)):
        mass = np.bincount(places[kind], weights[kind], len(cuts) + 1).cumsum()
        tallies[:, below], tallies[:, above] = mass[:-1], mass[-1] - mass[:-1]
    return mcc(tallies)


def with_bit(rule: Rule, nats: float, hold_ticks: int = 0) -> Rule:
    """The bit rises when the evidence is above `nats`, and falls when it is a quarter below that."""
    high = int(nats * NAT)
    return replace(rule, sends_value=False, step=0, high=high, hysteresis=high // 4, hold_ticks=hold_ticks)


def run_bits(dataset: Dataset, words: Ints, rules: Sequence[Rule]) -> tuple[Flags, int]:
    """Return each channel's bits under its rule, and the messages that they take on a node each."""
    bits, states = np.zeros(words.shape, np.bool_), np.zeros((len(words), STATE_SIZE), np.int32)
    return bits, _run_bits(rule_table(rules), states, words, dataset.site.heartbeat_ticks, bits)


@kernel
def _run_bits(rules: Ints, states: Ints, words: Ints, heartbeat_ticks: int, bits: Flags) -> int:
    messages = 0
    for channel in range(len(words)):
        rule, state, quiet_ticks = rules[channel], states[channel], 0
        for tick, word in enumerate(words[channel]):
            if word & KNOWN:
                bits[channel, tick] = bit_is_set(rule, state, word >> FLAG_BITS)
                quiet_ticks += 1
                if bits[channel, tick] != (state[WORD] == BIT) or quiet_ticks >= heartbeat_ticks:
                    messages, quiet_ticks = messages + 1, 0
            state[WORD] = BIT if bits[channel, tick] else 0
    return messages
