"""Scoring a bundle on labelled logs."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from motefuse.errors import MotefuseError
from motefuse.network import Network
from motefuse_node.rule import FAILED
from motefuse_trainer.labels import tick_classes
from motefuse_trainer.logs.log import UNLABELLED, Log
from motefuse_trainer.replay import replay
from motefuse_trainer.scoring import EPISODE_GAP_TICKS, MESSAGES, TALLY_SIZE, TICKS, Score, tally
from motefuse_trainer.timeline import lay_out


@dataclass(frozen=True)
class Evaluation(Score):
    readings: int  # what nodes that send every reading would have sent
    fewer_messages: float
    dead_node_seconds: float  # the longest that the head takes to notice a silent node
    episode_gap_seconds: float


def evaluate_on_logs(network: Network, logs: Sequence[Log]) -> Evaluation:
    site = network.site
    total, readings = np.zeros(TALLY_SIZE), 0
    if any(log.labels is None for log in logs):
        raise MotefuseError("There is nothing to score against. Mark the events with --label or --events.")
    for log in logs:
        timeline = lay_out(log, site)
        labels = tick_classes(log, timeline, network.classes)
        result = replay(network, timeline.counts)
        # Where rows are written only on change, each tick counts; otherwise each row does.
        scored = np.full(timeline.ticks, any(channel.on_change for channel in site.channels.values()))
        scored[timeline.row_ticks] = True
        event = np.isin(labels, network.classes.alarms)
        total += tally(result.decisions, event, labels != UNLABELLED, scored, np.array([0, timeline.ticks]))[
            0
        ]
        total[MESSAGES] += result.messages.sum()
        readings += sum(int(np.count_nonzero((counts > FAILED) & scored)) for counts in timeline.counts)
    if not total[TICKS]:
        raise MotefuseError("No row has a label, so there is nothing to score.")
    return Evaluation(
        **asdict(Score.of(total, site.period_seconds)),
        readings=readings,
        fewer_messages=float(readings / max(1, total[MESSAGES])),
        dead_node_seconds=site.dead_node_seconds(),
        episode_gap_seconds=EPISODE_GAP_TICKS * site.period_seconds,
    )
