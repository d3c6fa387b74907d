"""Scoring recipes on blocks of time, each decided by networks fitted only to what came before it."""

from collections.abc import Iterator, Sequence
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
from motefuse_trainer.dataset.dataset import Study
from motefuse_trainer.models.bits.links import Links
from motefuse_trainer.models.job import Job, Recipe
from motefuse_trainer.parallel import map_on_cores
from motefuse_trainer.replay.metrics import MESSAGES, TALLY_SIZE, f1, tally
from motefuse_trainer.replay.network import Nodes
from motefuse_trainer.replay.uploads import count_uploads
from motefuse_trainer.selection.candidates import Candidate, as_asked, candidates
from motefuse_trainer.selection.folds import validation_blocks
from motefuse_trainer.windows import runs

_LEAD_IN_TICKS = 2000  # replayed before a block, so that it starts with settled baselines
_MOST_BEREFT_EVENTS = 15  # with more in the log, survival breaks no tie
_MOST_BEREFT_CELLS = 20_000_000  # ticks times channels squared


@dataclass(frozen=True, eq=False)
class Trials:
    candidates: list[Candidate]
    tallies: Floats  # [candidates, stretches, TALLY_SIZE]
    bereft: Floats  # likewise, for each one's recipe without the channel that it missed most in the block
    blocks: Longs  # the block of each stretch
    period_seconds: float

    def before(self, block: int) -> "Trials":
        kept = self.blocks < block
        return Trials(
            self.candidates,
            self.tallies[:, kept],
            self.bereft[:, kept],
            self.blocks[kept],
            self.period_seconds,
        )


def validate(job: Job, recipes: Sequence[Recipe]) -> Trials:
    study, blocks = job.study, validation_blocks(job.study)
    points = [list(candidates(recipe, study)) for recipe in recipes]
    flat = [candidate for own in points for candidate in own]
    channels = len(study.counts)
    few = len(runs(study.event)) <= _MOST_BEREFT_EVENTS and study.ticks * channels**2 <= _MOST_BEREFT_CELLS
    tallies, bereft = ([np.zeros((len(flat), 0, TALLY_SIZE))] for _ in range(2))
    earlier = job
    for number, edges in enumerate(blocks, 1):
        job.progress(f"Validating on block {number} of {len(blocks)}")
        earlier, earliest = job.on(study.before(edges[0])), earlier
        earlier.follow(earliest)
        # The LSTM takes longest, so it starts first.
        order = sorted(range(len(recipes)), key=lambda position: recipes[position].model != "slstm")
        trial = partial(_trial, earlier, study, edges, few)
        results = dict(zip(order, map_on_cores(trial, [points[position] for position in order]), strict=True))
        whole, without = zip(*(results[position] for position in sorted(order)), strict=True)
        tallies.append(np.concatenate(whole))
        bereft.append(np.concatenate(without))
    job.follow(earlier)
    numbers = np.repeat(np.arange(len(blocks)), [len(edges) - 1 for edges in blocks] or 0)
    return Trials(flat, np.hstack(tallies), np.hstack(bereft), numbers, study.site.period_seconds)


def _trial(
    earlier: Job, study: Study, edges: Longs, few: bool, points: list[Candidate]
) -> tuple[Floats, Floats]:
    """One recipe's tallies on a block, and those without a channel."""
    network = as_asked(points[0].recipe.fit(earlier), earlier)
    tallies = _try_out(network, points, study, edges)
    return tallies, np.broadcast_to(_bereft(network, study, edges) if few else 0.0, tallies.shape)


def _pieces(study: Study, edges: Longs) -> Iterator[tuple[slice, Longs]]:
    """For each recording in a block: the ticks to replay, and the stretches' edges among those."""
    for recording in study.recordings:
        first, last = max(edges[0], recording.start), min(edges[-1], recording.stop)
        if first < last:
            start = max(recording.start, first - _LEAD_IN_TICKS)
            yield slice(start, last), np.clip(edges, first, last) - start


def _try_out(network: Network, points: list[Candidate], study: Study, edges: Longs) -> Floats:
    """Tallies `[points, stretches, TALLY_SIZE]`."""
    tallies = np.zeros((len(points), len(edges) - 1, TALLY_SIZE))
    links, random = Links.of(network.site), np.random.default_rng(edges[0])
    recording = network.site.after_alarm_ticks()
    for piece, own_edges in _pieces(study, edges):
        ticks = piece.stop - piece.start
        summary, probability = np.empty((ticks, 1, 1), np.int32), np.empty((ticks, 1), np.int32)
        decisions, messages = np.empty(ticks, np.int8), np.zeros(ticks + 1, np.int64)
        engine, far_end = Engine(network), None if links.perfect else Engine(network)
        for block, reports, sent in Nodes(network.site, network.rules).run(study.counts[:, piece]):
            outcome = engine.advance(reports[:, None])
            if far_end:
                outcome = far_end.advance(links.transmit(outcome.held, random))
            _summarise(outcome.held, summary[block])
            probability[block], decisions[block] = outcome.probability, outcome.decisions[:, 0]
            messages[1:][block] = sent
        tallies[:, :, MESSAGES] += np.diff(messages.cumsum()[own_edges])
        event = study.event[piece]
        labelled = event | study.normal[piece]
        for position, point in enumerate(points):
            if position:
                policy = replace(point.policy(network.policy), reliance=[0])
                decisions = Decider(policy, 1).decide(summary, probability)[:, 0]
            tallies[position] += tally(decisions, event, labelled, labelled, own_edges)
            if recording:
                uploads = np.zeros(ticks + 1, np.int32)
                count_uploads(network.site, study.counts[:, piece], decisions, uploads[1:])
                tallies[position, :, MESSAGES] += np.diff(uploads.cumsum()[own_edges])
    return tallies


def _bereft(network: Network, study: Study, edges: Longs) -> Floats:
    channels = len(network.rules)
    tallies = np.zeros((channels, len(edges) - 1, TALLY_SIZE))
    for piece, own_edges in _pieces(study, edges):
        # As many clusters as channels, each of which never hears one of them.
        engine, heard = Engine(network, channels), 1 - np.eye(channels, dtype=np.int32)
        blocks = Nodes(network.site, network.rules).run(study.counts[:, piece])
        decisions = np.concatenate(
            [engine.advance(reports[:, None] * heard).decisions for _, reports, _ in blocks]
        )
        labelled = study.event[piece] | study.normal[piece]
        tallies += [
            tally(own, study.event[piece], labelled, labelled, own_edges) for own in decisions.T.copy()
        ]
    return np.asarray(tallies[f1(tallies.sum(axis=1)).argmin()])


@kernel
def _summarise(held: Ints, summary: Ints) -> None:
    """Whether a fitted policy alarms depends on the words only through their flags taken together."""
    for tick in range(len(held)):
        flags = 0
        for channel in range(held.shape[2]):
            flags |= held[tick, 0, channel]
        summary[tick, 0, 0] = flags & (KNOWN | TRIPPED)
