"""Scoring a bundle on labelled logs."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np

from motefuse.arrays import Flags, Floats, Ints
from motefuse.codes import UNKNOWN
from motefuse.errors import MotefuseError
from motefuse.models.base import GatedModel, Model
from motefuse.models.inputs import WithInputs
from motefuse.network import Network
from motefuse_node.rule.counts import FAILED
from motefuse_trainer.dataset.classes import is_alarm, tick_classes
from motefuse_trainer.dataset.timeline import Timeline, lay_out
from motefuse_trainer.logs.log import UNLABELLED, Log
from motefuse_trainer.parallel import map_on_cores
from motefuse_trainer.replay import verdicts
from motefuse_trainer.replay.airtime import every_reading_seconds_a_day, site_airtime
from motefuse_trainer.replay.gates import is_gated, scale_gates
from motefuse_trainer.replay.incidents import Incident, list_incidents
from motefuse_trainer.replay.matching import EPISODE_GAP_TICKS
from motefuse_trainer.replay.metrics import MESSAGES, Score, mcc, tally
from motefuse_trainer.replay.network import Replay, replay
from motefuse_trainer.replay.recorded_nodes import RecordedNodes
from motefuse_trainer.replay.simple_threshold import SimpleScore, best_threshold

_MOST_TRIAL_CELLS = 3_000_000  # ticks times channels
_GATE_FACTORS = ((0, 0), (1, 0), (0.5, 0.5), (1, 1), (2, 1), (1, 2))  # of the steps and of the thresholds


@dataclass(frozen=True)
class Gating:
    """The score and savings of a gated model with scaled gates. Factors of 1 are the bundle's own."""

    step_factor: float
    threshold_factor: float
    f1: float
    fewer_messages: float
    rows_skipped: float  # the share of the dense network's rows of weights
    steps_skipped: float


@dataclass(frozen=True)
class Evaluation(Score):
    readings: int  # the number of messages if the nodes sent every reading
    fewer_messages: float
    dead_node_seconds: float  # the longest that the head takes to notice a silent node
    episode_gap_seconds: float
    confusion: dict[str, dict[str, int]] | None = None  # rows by label, then by likeliest class
    gating: tuple[Gating, ...] = ()
    # `score` and `score_results` leave the rest empty, and `explain_results` fills it in.
    verdict: str = ""
    warnings: tuple[str, ...] = ()
    simple_threshold: SimpleScore | None = None
    busiest_node_messages_per_day: float = 0.0
    incidents: tuple[Incident, ...] = ()
    # These are of the LoRaWAN node with the most airtime, and None for a site that has no such node.
    airtime_node: str | None = None
    airtime_seconds_a_day: float | None = None  # at the site's `loss`, with repeats and statuses
    airtime_budget_seconds_a_day: float | None = None
    every_reading_airtime_seconds_a_day: float | None = None
    downlinks_a_day: float | None = None


@dataclass(frozen=True, eq=False)
class LabelledLog:
    """A log laid out on ticks with its labels, so that a network's decisions can be scored on it."""

    log: Log
    timeline: Timeline
    labels: Ints  # of each tick
    event: Flags
    scored: Flags

    @classmethod
    def of(cls, log: Log, network: Network) -> "LabelledLog":
        timeline = lay_out(log, network.site)
        labels = tick_classes(log, timeline, network.classes, network.horizon_ticks)
        # Where rows are written only on change, each tick counts; otherwise each row does.
        scored = np.full(timeline.ticks, any(series.on_change for series in log.channels.values()))
        scored[timeline.row_ticks] = True
        return cls(log, timeline, labels, is_alarm(labels, network.classes), scored)

    @cached_property
    def readings(self) -> int:
        return sum(int(np.count_nonzero((counts > FAILED) & self.scored)) for counts in self.timeline.counts)

    def latest(self, share: float) -> "LabelledLog":
        ticks = slice(int(self.timeline.ticks * (1 - share)), None)
        timeline = replace(self.timeline, counts=self.timeline.counts[:, ticks])
        return LabelledLog(self.log, timeline, self.labels[ticks], self.event[ticks], self.scored[ticks])

    def tally(self, result: Replay) -> Floats:
        whole = np.array([0, self.timeline.ticks])
        total: Floats = tally(result.decisions, self.event, self.labels != UNLABELLED, self.scored, whole)[0]
        total[MESSAGES] = result.messages.sum()
        return total


def trial_share(labelled: Sequence[LabelledLog]) -> float:
    """Return the share of each log, taken from its end, on which alternative settings are scored."""
    return min(1, _MOST_TRIAL_CELLS / sum(one.timeline.counts.size for one in labelled))


def explained_replays(network: Network, labelled: Sequence[LabelledLog], for_report: bool) -> list[Replay]:
    """If a report will try its alternative settings on the whole of the logs, keep what the nodes sent."""
    keeps = for_report and trial_share(labelled) == 1
    return [
        replay(network, counts, explain=True, nodes=RecordedNodes.of(network, counts) if keeps else None)
        for counts in (one.timeline.counts for one in labelled)
    ]


def evaluate_replays(
    network: Network, labelled: Sequence[LabelledLog], results: Sequence[Replay], trained_on: bool
) -> Evaluation:
    evaluation = explain_results(network, labelled, results, trained_on)
    if not evaluation.days:
        raise MotefuseError("No row has a label, so there is nothing to score.")
    if network.graded_classes:
        evaluation = replace(evaluation, confusion=_confusion(network, labelled, results))
    if not is_gated(network):
        return evaluation
    ends = [one.latest(trial_share(labelled)) for one in labelled]
    return replace(
        evaluation, gating=tuple(map_on_cores(lambda each: _gating(network, ends, *each), _GATE_FACTORS))
    )


def score(network: Network, labelled: Sequence[LabelledLog], model: Model | None = None) -> Evaluation:
    return score_results(network, labelled, [replay(network, one.timeline.counts, model) for one in labelled])


def score_results(network: Network, labelled: Sequence[LabelledLog], results: Sequence[Replay]) -> Evaluation:
    site = network.site
    total = np.sum([one.tally(result) for one, result in zip(labelled, results, strict=True)], axis=0)
    readings = sum(one.readings for one in labelled)
    return Evaluation(
        **asdict(Score.of(total, site.period_seconds)),
        readings=readings,
        fewer_messages=float(readings / max(1, total[MESSAGES])),
        dead_node_seconds=site.dead_node_seconds(),
        episode_gap_seconds=EPISODE_GAP_TICKS * site.period_seconds,
    )


def explain_results(
    network: Network, labelled: Sequence[LabelledLog], results: Sequence[Replay], trained_on: bool = False
) -> Evaluation:
    """Score replays that were made with `explain`, and add the verdict, the warnings and the incidents.

    The logs need no labels. `trained_on` adds the warning that the network was fitted to them.
    """
    scored, period = score_results(network, labelled, results), network.site.period_seconds
    incidents = (
        list_incidents(
            one.log, at, one.timeline.row_ticks, period, result, one.event, one.labels != UNLABELLED
        )
        for at, (one, result) in enumerate(zip(labelled, results, strict=True))
    )
    warnings = verdicts.score_warnings(scored, "On this data")
    running_days = sum(one.timeline.running().sum() for one in labelled) * period / 86_400
    most_messages = np.sum([result.node_messages for result in results], axis=0).max()
    scored = _with_airtime(scored, network, labelled)
    warnings += airtime_warnings(scored, "On this data")
    return replace(
        scored,
        verdict=verdicts.verdict(scored, all(one.log.labels for one in labelled)),
        warnings=(*warnings, verdicts.TRAINING_LOG) if trained_on else tuple(warnings),
        simple_threshold=_simple_with_hindsight(network, labelled),
        busiest_node_messages_per_day=float(most_messages / running_days) if running_days else 0.0,
        incidents=tuple(chain.from_iterable(incidents)),
    )


def _with_airtime(scored: Evaluation, network: Network, labelled: Sequence[LabelledLog]) -> Evaluation:
    site = network.site
    by_node = site_airtime(site, network.rules, [one.timeline.counts for one in labelled])
    if site.lorawan is None or not by_node:
        return scored
    busiest = max(by_node, key=lambda node: by_node[node].seconds_a_day)
    return replace(
        scored,
        airtime_node=busiest,
        airtime_seconds_a_day=by_node[busiest].seconds_a_day,
        airtime_budget_seconds_a_day=site.lorawan.airtime_seconds_a_day,
        every_reading_airtime_seconds_a_day=every_reading_seconds_a_day(site, busiest),
        downlinks_a_day=by_node[busiest].downlinks_a_day,
    )


def airtime_warnings(evaluation: Evaluation, where: str) -> list[str]:
    seconds, budget = evaluation.airtime_seconds_a_day, evaluation.airtime_budget_seconds_a_day
    if seconds is None or budget is None or seconds <= budget:
        return []
    return [
        f"{where}, node {evaluation.airtime_node} takes {seconds:.1f} s of airtime a day, and its budget is "
        f"{budget:g} s. Train on a log like this one, or give the node a lower spreading_factor."
    ]


def _simple_with_hindsight(network: Network, labelled: Sequence[LabelledLog]) -> SimpleScore | None:
    events = [one.scored & one.event for one in labelled]
    normals = [one.scored & ~one.event & (one.labels != UNLABELLED) for one in labelled]
    event, normal = np.concatenate(events), np.concatenate(normals)
    if not (event.any() and normal.any()):
        return None
    counts = [one.timeline.counts for one in labelled]
    channels = map(np.concatenate, zip(*counts, strict=True)) if counts[1:] else counts[0]
    threshold = best_threshold(network.site, channels, event, normal)
    total = np.sum(list(map(threshold.tally, counts, events, normals)), axis=0)
    return SimpleScore(threshold.describe(network.site), float(mcc(total)), True)


def _confusion(
    network: Network, labelled: Sequence[LabelledLog], results: Sequence[Replay]
) -> dict[str, dict[str, int]]:
    """Count the confusion matrix over the rows that have both a label and a decision."""
    names = network.graded_classes
    counts = np.zeros(len(names) ** 2, np.int64)
    for one, result in zip(labelled, results, strict=True):
        rows = one.scored & (one.labels != UNLABELLED) & (result.decisions != UNKNOWN)
        counts += np.bincount(
            one.labels[rows] * len(names) + result.class_probabilities[rows].argmax(axis=1),
            minlength=len(counts),
        )
    return {
        name: dict(zip(names, row, strict=True))
        for name, row in zip(names, counts.reshape(len(names), -1).tolist(), strict=True)
    }


def _gating(network: Network, labelled: Sequence[LabelledLog], steps: float, thresholds: float) -> Gating:
    network = scale_gates(network, steps, thresholds)
    model = network.build_model()
    gated = model.model if isinstance(model, WithInputs) else model
    assert isinstance(gated, GatedModel)
    result, ticks = score(network, labelled, model), sum(one.timeline.ticks for one in labelled)
    rows_skipped = 1 - gated.rows_touched / (ticks * gated.weight_rows)
    return Gating(
        steps, thresholds, result.f1, result.fewer_messages, rows_skipped, 1 - gated.steps_run / ticks
    )
