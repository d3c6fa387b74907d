"""Scoring recipes on blocks of time, each decided by networks fitted only to what came before it."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from msgspec.structs import replace

from motefuse.alarm_policy import Decider
from motefuse.arrays import Floats, Ints, Longs
from motefuse.engine import Engine
from motefuse.jit import kernel
from motefuse.network import Network
from motefuse_node.rule import KNOWN, TRIPPED
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.models.bits.links import Links
from motefuse_trainer.models.job import Fit, Job, Recipe
from motefuse_trainer.parallel import map_on_cores
from motefuse_trainer.replay.metrics import MESSAGES, TALLY_SIZE, f1, tally
from motefuse_trainer.replay.network import Nodes
from motefuse_trainer.replay.uploads import count_uploads
from motefuse_trainer.selection.candidates import Candidate, apply_policy_and_budget, candidates
from motefuse_trainer.selection.folds import validation_blocks

_LEAD_IN_TICKS = 2000  # replayed before a block, so that it starts with settled baselines
_MAX_ABLATION_EVENTS = 15  # with more events than this, losing a channel is not used to break ties
_MAX_ABLATION_CELLS = 20_000_000  # ticks times channels squared


@dataclass(frozen=True, eq=False)
class Trials:
    candidates: list[Candidate]
    tallies: Floats  # [candidates, stretches, TALLY_SIZE]
    without_channel: Floats  # the same, with the channel removed whose loss hurts most in each block
    blocks: Longs  # the block of each stretch
    period_seconds: float

    def before(self, block: int) -> "Trials":
        kept = self.blocks < block
        return Trials(
            self.candidates,
            self.tallies[:, kept],
            self.without_channel[:, kept],
            self.blocks[kept],
            self.period_seconds,
        )


def validate(job: Job, recipes: Sequence[Recipe]) -> Trials:
    """Score every candidate on every block. The recipes that are returned keep their last warm start."""
    dataset, blocks = job.dataset, validation_blocks(job.dataset)
    points = [list(candidates(recipe, dataset)) for recipe in recipes]
    channels = len(dataset.counts)
    ablate = (
        len(dataset.events) <= _MAX_ABLATION_EVENTS and dataset.ticks * channels**2 <= _MAX_ABLATION_CELLS
    )
    tallies, without_channel = ([np.zeros((sum(map(len, points)), 0, TALLY_SIZE))] for _ in range(2))
    fits = [recipe.fit for recipe in recipes]
    slow_first = sorted(range(len(recipes)), key=lambda position: not recipes[position].slow)
    for number, edges in enumerate(blocks, 1):
        job.progress(f"Validating on block {number} of {len(blocks)}")
        trial = partial(_trial, job.on(dataset.before(edges[0])), dataset, edges, ablate)
        done = map_on_cores(trial, [(fits[position], points[position]) for position in slow_first])
        fitted, whole, without = zip(*(done[place] for place in np.argsort(slow_first)), strict=True)
        fits = [result.warm_start or fit for result, fit in zip(fitted, fits, strict=True)]
        tallies.append(np.concatenate(whole))
        without_channel.append(np.concatenate(without))
    flat = [
        dataclasses.replace(candidate, recipe=dataclasses.replace(candidate.recipe, fit=fit))
        for own, fit in zip(points, fits, strict=True)
        for candidate in own
    ]
    numbers = np.repeat(np.arange(len(blocks)), [len(edges) - 1 for edges in blocks] or 0)
    return Trials(flat, np.hstack(tallies), np.hstack(without_channel), numbers, dataset.site.period_seconds)


def _trial(
    earlier: Job,
    dataset: Dataset,
    edges: Longs,
    ablate: bool,
    task: tuple[Callable[[Job], Fit], list[Candidate]],
) -> tuple[Fit, Floats, Floats]:
    """Fit one recipe to the earlier data, and tally it on a block: whole, and with a channel removed."""
    fit, points = task
    fitted = fit(earlier)
    network = apply_policy_and_budget(fitted.network, earlier)
    tallies = _score_candidates(network, points, dataset, edges)
    without_channel = _without_channel(network, dataset, edges) if ablate else 0.0
    return fitted, tallies, np.broadcast_to(without_channel, tallies.shape)


def _pieces(dataset: Dataset, edges: Longs) -> Iterator[tuple[slice, Longs]]:
    """For each recording in a block: the ticks to replay, and the stretches' edges among those."""
    for recording in dataset.recordings:
        first, last = max(edges[0], recording.start), min(edges[-1], recording.stop)
        if first < last:
            start = max(recording.start, first - _LEAD_IN_TICKS)
            yield slice(start, last), np.clip(edges, first, last) - start


def _score_candidates(network: Network, points: list[Candidate], dataset: Dataset, edges: Longs) -> Floats:
    """Tallies `[points, stretches, TALLY_SIZE]`."""
    tallies = np.zeros((len(points), len(edges) - 1, TALLY_SIZE))
    links, random = Links.of(network.site), np.random.default_rng(edges[0])
    recording = network.site.after_alarm_ticks()
    for piece, own_edges in _pieces(dataset, edges):
        ticks = piece.stop - piece.start
        summary, probability = np.empty((ticks, 1, 1), np.int32), np.empty((ticks, 1), np.int32)
        decisions, messages = np.empty(ticks, np.int8), np.zeros(ticks + 1, np.int64)
        engine, far_end = Engine(network), None if links.perfect else Engine(network)
        for block, reports, sent in Nodes(network.site, network.rules).run(dataset.counts[:, piece]):
            outcome = engine.advance(reports[:, None])
            if far_end:
                outcome = far_end.advance(links.transmit(outcome.held, random))
            _summarise(outcome.held, summary[block])
            probability[block], decisions[block] = outcome.probability, outcome.decisions[:, 0]
            messages[1:][block] = sent
        tallies[:, :, MESSAGES] += np.diff(messages.cumsum()[own_edges])
        event = dataset.event[piece]
        labelled = event | dataset.normal[piece]
        for position, point in enumerate(points):
            if position:
                policy = replace(point.policy(network.policy), reliance=[0])
                decisions = Decider(policy, 1).decide(summary, probability)[:, 0]
            tallies[position] += tally(decisions, event, labelled, labelled, own_edges)
            if recording:
                uploads = np.zeros(ticks + 1, np.int32)
                count_uploads(network.site, dataset.counts[:, piece], decisions, uploads[1:])
                tallies[position, :, MESSAGES] += np.diff(uploads.cumsum()[own_edges])
    return tallies


def _without_channel(network: Network, dataset: Dataset, edges: Longs) -> Floats:
    channels = len(network.rules)
    tallies = np.zeros((channels, len(edges) - 1, TALLY_SIZE))
    for piece, own_edges in _pieces(dataset, edges):
        # Run one cluster for each channel, with that channel silenced.
        engine, heard = Engine(network, channels), 1 - np.eye(channels, dtype=np.int32)
        blocks = Nodes(network.site, network.rules).run(dataset.counts[:, piece])
        decisions = np.concatenate(
            [engine.advance(reports[:, None] * heard).decisions for _, reports, _ in blocks]
        )
        labelled = dataset.event[piece] | dataset.normal[piece]
        tallies += [
            tally(own, dataset.event[piece], labelled, labelled, own_edges) for own in decisions.T.copy()
        ]
    return np.asarray(tallies[f1(tallies.sum(axis=1)).argmin()])


@kernel
def _summarise(held: Ints, summary: Ints) -> None:
    """Combine each tick's flags into one word, which is all that a fitted alarm policy needs of the words."""
    for tick in range(len(held)):
        flags = 0
        for channel in range(held.shape[2]):
            flags |= held[tick, 0, channel]
        summary[tick, 0, 0] = flags & (KNOWN | TRIPPED)
