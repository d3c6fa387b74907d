"""Scoring recipes on blocks of time, each decided by networks fitted only to what came before it."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from msgspec.structs import replace

from motefuse.alarm_policy import Decider
from motefuse.arrays import Floats, Ints, Longs
from motefuse.codes import ABSENT
from motefuse.engine import Engine
from motefuse.jit import kernel
from motefuse.network import Network
from motefuse_node.rule.word import KNOWN, TRIPPED
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.dataset.new_channels import too_new_channels, without_channels
from motefuse_trainer.models.bits.links import Links
from motefuse_trainer.models.job import Fit, Job, Recipe
from motefuse_trainer.parallel import map_on_cores
from motefuse_trainer.progress import VALIDATION_SHARE, Step
from motefuse_trainer.replay.metrics import MESSAGES, TALLY_SIZE, mcc, tally
from motefuse_trainer.replay.network import Nodes
from motefuse_trainer.replay.simple_threshold import SimpleScore, best_threshold
from motefuse_trainer.replay.uploads import count_uploads
from motefuse_trainer.selection.candidates import Candidate, apply_policy_and_budget, candidates
from motefuse_trainer.selection.folds import validation_blocks

_LEAD_IN_TICKS = 2000  # replayed before a block, so that it starts with settled baselines


@dataclass(frozen=True, eq=False)
class Trials:
    candidates: list[Candidate]
    tallies: Floats  # [candidates, stretches, TALLY_SIZE]
    blocks: Longs  # the block of each stretch
    period_seconds: float

    def before(self, block: int) -> "Trials":
        kept = self.blocks < block
        return Trials(self.candidates, self.tallies[:, kept], self.blocks[kept], self.period_seconds)


def validate(job: Job, recipes: Sequence[Recipe]) -> Trials:
    """Score every candidate on every block. The recipes that are returned keep their last warm start."""
    dataset, blocks = job.dataset, validation_blocks(job.dataset)
    points = [list(candidates(recipe, dataset)) for recipe in recipes]
    tallies = [np.zeros((sum(map(len, points)), 0, TALLY_SIZE))]
    fits = [recipe.fit for recipe in recipes]
    slow_first = sorted(range(len(recipes)), key=lambda position: not recipes[position].slow)
    for number, edges in enumerate(blocks, 1):
        done_share = VALIDATION_SHARE * (number - 1) / len(blocks)
        job.progress(Step(f"Validating on block {number} of {len(blocks)}", done_share))
        # A channel that had only just been added is left out, as a training at that time would have done.
        too_new = too_new_channels(dataset.before(edges[0]))
        own = without_channels(dataset, too_new)
        starts = [recipe.fit for recipe in recipes] if too_new else fits
        trial = partial(_trial, job.on(own.before(edges[0])), own, edges)
        done = map_on_cores(trial, [(starts[position], points[position]) for position in slow_first])
        fitted, scored = zip(*(done[place] for place in np.argsort(slow_first)), strict=True)
        if not too_new:
            fits = [result.warm_start or fit for result, fit in zip(fitted, fits, strict=True)]
        tallies.append(np.concatenate(scored))
    flat = [
        dataclasses.replace(candidate, recipe=dataclasses.replace(candidate.recipe, fit=fit))
        for each, fit in zip(points, fits, strict=True)
        for candidate in each
    ]
    numbers = np.repeat(np.arange(len(blocks)), [len(edges) - 1 for edges in blocks] or 0)
    return Trials(flat, np.hstack(tallies), numbers, dataset.site.period_seconds)


def try_in_sample(job: Job, recipes: Sequence[Recipe]) -> Trials:
    """Score every candidate on the log that it was fitted to, where no event can be held out."""
    points = [list(candidates(recipe, job.dataset)) for recipe in recipes]
    trial = partial(_trial, job, job.dataset, np.array([0, job.dataset.ticks]))
    done = map_on_cores(trial, [(recipe.fit, own) for recipe, own in zip(recipes, points, strict=True)])
    tallies = np.concatenate([scored for _, scored in done])
    flat = [candidate for own in points for candidate in own]
    return Trials(flat, tallies, np.zeros(1, np.int64), job.dataset.site.period_seconds)


def validate_simple_threshold(dataset: Dataset) -> SimpleScore:
    """Score the best single threshold as a recipe is scored. The rule that it names is the last block's."""
    total = np.zeros(TALLY_SIZE)
    for edges in validation_blocks(dataset):
        earlier, block = slice(edges[0]), slice(edges[0], edges[-1])
        threshold = best_threshold(
            dataset.site, dataset.counts, dataset.event[earlier], dataset.normal[earlier]
        )
        total += threshold.tally(dataset.counts[:, block], dataset.event[block], dataset.normal[block])
    return SimpleScore(threshold.describe(dataset.site), float(mcc(total)), hindsight=False)


def _trial(
    earlier: Job, dataset: Dataset, edges: Longs, task: tuple[Callable[[Job], Fit], list[Candidate]]
) -> tuple[Fit, Floats]:
    """Fit one recipe to the earlier data, and tally its candidates on a block."""
    fit, points = task
    fitted = fit(earlier)
    # A busy start of the log is no reason to refuse the whole of it.
    network = apply_policy_and_budget(fitted.network, earlier, must_fit=False)
    return fitted, _score_candidates(network, points, dataset, edges)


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
    links = Links.of(network.site, sends_bits=not network.rules[0].sends_value)
    random = np.random.default_rng(edges[0])
    recording = network.site.after_alarm_ticks()
    for piece, own_edges in _pieces(dataset, edges):
        ticks = piece.stop - piece.start
        summary, probability = np.empty((ticks, 1, 1), np.int32), np.empty((ticks, 1), np.int32)
        decisions, messages = np.empty(ticks, np.int8), np.zeros(ticks + 1, np.int64)
        engine, far_end = Engine(network), None if links.perfect else Engine(network)
        for block, reports, sent in Nodes(network.site, network.rules).run(dataset.counts[:, piece]):
            absent = dataset.counts[:, piece.start + block.start] == ABSENT
            engine.do_without(absent)
            outcome = engine.advance(reports[:, None])
            if far_end:
                far_end.do_without(absent)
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


@kernel
def _summarise(held: Ints, summary: Ints) -> None:
    """Combine each tick's flags into one word, which is all that a fitted alarm policy needs of the words."""
    for tick in range(len(held)):
        flags = 0
        for channel in range(held.shape[2]):
            flags |= held[tick, 0, channel]
        summary[tick, 0, 0] = flags & (KNOWN | TRIPPED)
