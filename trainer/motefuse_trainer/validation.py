"""Scoring recipes on blocks of time that they were not fitted to.

Each block is decided by networks fitted only to what came before it, and no block splits an event.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from dataclasses import replace as replace_field
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from motefuse.arrays import Floats, Longs
from motefuse.engine import Engine
from motefuse.network import Network
from motefuse.policy import Decider, Policy
from motefuse.words import CERTAIN
from motefuse_node.rule import KNOWN, TRIPPED
from motefuse_trainer.bits.links import Links
from motefuse_trainer.recipe import Job, Recipe
from motefuse_trainer.replay import Nodes
from motefuse_trainer.scoring import MESSAGES, TALLY_SIZE, tally
from motefuse_trainer.site_policy import with_site_policy
from motefuse_trainer.study import Study, runs

_BLOCKS = 4
_STRETCHES = 6  # in each block; their spread shows how noisy a score is
_LEAD_IN_TICKS = 2000  # replayed before a block, so that it starts with settled baselines
_THRESHOLDS = (0.35, 0.65, 0.2, 0.8, 0.1, 0.9, 0.97, 0.99)
_WAITS_AN_EVENT = 5
_TIMINGS = ((1, 1), (1, 3), (3, 3), (1, 10), (3, 10), (10, 10))


@dataclass(frozen=True)
class Candidate:
    """A recipe at one operating point."""

    recipe: Recipe
    threshold: float | None = None  # None keeps the recipe's own
    confirm_ticks: int = 1
    clear_ticks: int = 1

    def policy(self, fitted: Policy) -> Policy:
        low = fitted.low if self.threshold is None else round(self.threshold * CERTAIN) - 1
        # With a confirmation time, only near certainty may skip it.
        high = low + 1 if self.confirm_ticks == 1 else max(low + 1, CERTAIN - (CERTAIN - low) // 200)
        return replace(
            fitted, low=low, high=high, confirm_ticks=self.confirm_ticks, clear_ticks=self.clear_ticks
        )

    def fit(self, job: Job) -> Network:
        network = self.recipe.fit(job)
        return with_site_policy(replace_field(network, policy=self.policy(network.policy)))


@dataclass(frozen=True, eq=False)
class Trials:
    candidates: list[Candidate]  # simplest first
    tallies: Floats  # [candidates, stretches, TALLY_SIZE]
    blocks: Longs  # the block of each stretch

    def own_thresholds(self) -> list[int]:
        """For each candidate, the position of the one that differs only in keeping its recipe's threshold."""
        positions = {candidate: position for position, candidate in enumerate(self.candidates)}
        return [positions[replace_field(candidate, threshold=None)] for candidate in self.candidates]

    def before(self, block: int) -> "Trials":
        earlier = self.blocks < block
        return Trials(self.candidates, self.tallies[:, earlier], self.blocks[earlier])


def validate(job: Job, recipes: Sequence[Recipe]) -> Trials:
    study = job.study
    candidates = [list(_operating_points(recipe, study)) for recipe in recipes]
    tallies, blocks = [np.zeros((sum(map(len, candidates)), 0, TALLY_SIZE))], []
    spans = list(pairwise([*_block_starts(study), study.ticks]))
    earlier = job
    for block, (start, end) in enumerate(spans):
        job.progress(f"Validating on block {block + 1} of {len(spans)}")
        earlier, earliest = job.on(study.before(start)), earlier
        earlier.follow(earliest)
        tallies.append(
            np.concatenate(
                [
                    _try_out(with_site_policy(recipe.fit(earlier)), points, study, start, end)
                    for recipe, points in zip(recipes, candidates, strict=True)
                ]
            )
        )
        blocks += [block] * tallies[-1].shape[1]
    job.follow(earlier)
    flat = [candidate for points in candidates for candidate in points]
    return Trials(flat, np.concatenate(tallies, axis=1), np.array(blocks, np.int64))


def _operating_points(recipe: Recipe, study: Study) -> Iterator[Candidate]:
    if study.site.policy:
        yield Candidate(recipe)
        return
    # A wait that is a large part of a usual event would suit only the log's longest ones. An outage is
    # shortened to a few heartbeats, which must be long enough for an alarm to end.
    longest_wait = min(np.median(np.diff(runs(study.event))) / _WAITS_AN_EVENT, study.site.heartbeat_ticks)
    timings = [timing for timing in _TIMINGS if max(timing) <= max(1, longest_wait * study.persistent)]
    for threshold in (None, *(_THRESHOLDS if recipe.graded else ())):
        for confirm_ticks, clear_ticks in timings:
            yield Candidate(recipe, threshold, confirm_ticks, clear_ticks)


def _block_starts(study: Study) -> list[int]:
    """Cuts that share the events out evenly, each at the end of a recording or midway between events."""
    events = runs(study.event)
    parts = min(_BLOCKS + 1, len(events))
    starts = []
    for part in range(1, parts):
        following = len(events) * part // parts
        quiet_from, quiet_to = events[following - 1, 1], events[following, 0]
        borders = study.starts[(study.starts >= quiet_from) & (study.starts <= quiet_to)]
        start = int(borders[0] if borders.size else (quiet_from + quiet_to + 1) // 2)
        if study.normal[:start].any():
            starts.append(start)
    return starts


def _try_out(network: Network, points: list[Candidate], study: Study, start: int, end: int) -> Floats:
    """Tallies `[points, stretches, TALLY_SIZE]` for the ticks from `start` to `end`."""
    cuts = np.linspace(start, end, _STRETCHES + 1).astype(np.int64)
    tallies = np.zeros((len(points), _STRETCHES, TALLY_SIZE))
    links, random = Links.of(network.site), np.random.default_rng(start)
    for recording in study.recordings:
        first, last = max(start, recording.start), min(end, recording.stop)
        if first >= last:
            continue
        replayed = slice(max(recording.start, first - _LEAD_IN_TICKS), last)
        edges = np.clip(cuts, first, last) - replayed.start
        ticks = last - replayed.start
        summary, probability = np.empty((ticks, 1, 1), np.int32), np.empty((ticks, 1), np.int32)
        own_decisions = np.empty(ticks, np.int8)
        messages = np.zeros(ticks + 1, np.int64)
        engine, far_end = Engine(network), Engine(network)
        for block, reports, sent in Nodes(network.site, network.rules).run(study.counts[:, replayed]):
            outcome = engine.advance(reports[:, None])
            if not links.perfect:
                outcome = far_end.advance(links.transmit(outcome.held, random))
            # Whether the policy alarms depends on the words only through their flags taken together.
            summary[block, :, 0] = np.bitwise_or.reduce(outcome.held, axis=2) & (KNOWN | TRIPPED)
            probability[block], own_decisions[block] = outcome.probability, outcome.decisions[:, 0]
            messages[1:][block] = sent
        tallies[:, :, MESSAGES] += np.diff(messages.cumsum()[edges])
        event = study.event[replayed]
        labelled = event | study.normal[replayed]
        for position, point in enumerate(points):
            decisions = own_decisions
            if not network.site.policy:
                policy = replace(point.policy(network.policy), reliance=[0])
                decisions = Decider(policy, 1).decide(summary, probability)[:, 0]
            tallies[position] += tally(decisions, event, labelled, labelled, edges)
    return tallies
