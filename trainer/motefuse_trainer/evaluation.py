"""Scoring a bundle on labelled logs."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import numpy as np

from motefuse.arrays import Flags, Floats, Ints
from motefuse.errors import MotefuseError
from motefuse.models.base import Model
from motefuse.models.slstm import SparseLstm
from motefuse.network import Network
from motefuse.words import UNKNOWN
from motefuse_node.rule import FAILED
from motefuse_trainer.labels import tick_classes
from motefuse_trainer.logs.log import UNLABELLED, Log
from motefuse_trainer.replay import Replay, replay
from motefuse_trainer.scoring import EPISODE_GAP_TICKS, MESSAGES, TICKS, Score, tally
from motefuse_trainer.slstm.gates import regated
from motefuse_trainer.timeline import Timeline, lay_out

_GATE_FACTORS = ((0, 0), (1, 0), (0.5, 0.5), (1, 1), (2, 1), (1, 2))  # of the steps and of the thresholds


@dataclass(frozen=True)
class Gating:
    """An LSTM behind other gates. Factors of 1 are the bundle's own."""

    step_factor: float
    threshold_factor: float
    f1: float
    fewer_messages: float
    rows_skipped: float  # the share of the dense network's rows of weights
    steps_skipped: float


@dataclass(frozen=True)
class Evaluation(Score):
    readings: int  # what nodes that send every reading would have sent
    fewer_messages: float
    dead_node_seconds: float  # the longest that the head takes to notice a silent node
    episode_gap_seconds: float
    confusion: dict[str, dict[str, int]] | None = None  # rows by label, then by likeliest class
    gating: tuple[Gating, ...] = ()


@dataclass(frozen=True, eq=False)
class Labelled:
    """A log, ready to score a network's decisions on."""

    log: Log
    timeline: Timeline
    labels: Ints  # of each tick
    event: Flags
    scored: Flags

    @classmethod
    def of(cls, log: Log, network: Network) -> "Labelled":
        timeline = lay_out(log, network.site)
        labels = tick_classes(log, timeline, network.classes, network.horizon_ticks)
        # Where rows are written only on change, each tick counts; otherwise each row does.
        scored = np.full(timeline.ticks, any(series.on_change for series in log.channels.values()))
        scored[timeline.row_ticks] = True
        return cls(log, timeline, labels, np.isin(labels, network.classes.alarms), scored)

    @cached_property
    def readings(self) -> int:
        return sum(int(np.count_nonzero((counts > FAILED) & self.scored)) for counts in self.timeline.counts)

    def tally(self, result: Replay) -> Floats:
        whole = np.array([0, self.timeline.ticks])
        total: Floats = tally(result.decisions, self.event, self.labels != UNLABELLED, self.scored, whole)[0]
        total[MESSAGES] = result.messages.sum()
        return total


def evaluate_on_logs(network: Network, logs: Sequence[Log]) -> Evaluation:
    if any(log.labels is None for log in logs):
        raise MotefuseError("There is nothing to score against. Mark the events with --label or --events.")
    labelled = [Labelled.of(log, network) for log in logs]
    evaluation = score(network, labelled)
    if network.graded_classes:
        evaluation = replace(evaluation, confusion=_confusion(network, labelled))
    if network.model == "slstm":
        return replace(evaluation, gating=tuple(_gating(network, labelled, *each) for each in _GATE_FACTORS))
    return evaluation


def score(network: Network, labelled: Sequence[Labelled], model: Model | None = None) -> Evaluation:
    site = network.site
    total = np.sum([one.tally(replay(network, one.timeline.counts, model)) for one in labelled], axis=0)
    if not total[TICKS]:
        raise MotefuseError("No row has a label, so there is nothing to score.")
    readings = sum(one.readings for one in labelled)
    return Evaluation(
        **asdict(Score.of(total, site.period_seconds)),
        readings=readings,
        fewer_messages=float(readings / max(1, total[MESSAGES])),
        dead_node_seconds=site.dead_node_seconds(),
        episode_gap_seconds=EPISODE_GAP_TICKS * site.period_seconds,
    )


def _confusion(network: Network, labelled: Sequence[Labelled]) -> dict[str, dict[str, int]]:
    """Over the rows that have both a label and a decision."""
    names = network.graded_classes
    counts = np.zeros(len(names) ** 2, np.int64)
    for one in labelled:
        result = replay(network, one.timeline.counts)
        rows = one.scored & (one.labels != UNLABELLED) & (result.decisions != UNKNOWN)
        counts += np.bincount(
            one.labels[rows] * len(names) + result.class_probabilities[rows].argmax(axis=1),
            minlength=len(counts),
        )
    return {
        name: dict(zip(names, row, strict=True))
        for name, row in zip(names, counts.reshape(len(names), -1).tolist(), strict=True)
    }


def _gating(network: Network, labelled: Sequence[Labelled], steps: float, thresholds: float) -> Gating:
    network = regated(network, steps, thresholds)
    model = network.build_model()
    assert isinstance(model, SparseLstm)
    result, ticks = score(network, labelled, model), sum(one.timeline.ticks for one in labelled)
    rows_skipped = 1 - model.rows_touched / (ticks * len(network.tables["weights"]))
    return Gating(
        steps, thresholds, result.f1, result.fewer_messages, rows_skipped, 1 - model.steps_run / ticks
    )
