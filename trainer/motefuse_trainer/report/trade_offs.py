"""Scoring variations of a network: more or less sensitive, with more or fewer messages, or less a node."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from motefuse.codes import CERTAIN, OFF
from motefuse.network import Network
from motefuse_trainer.dataset.timeline import fill_sums
from motefuse_trainer.evaluation import Evaluation, LabelledLog, score
from motefuse_trainer.fitting.adjustments import (
    alarming_above,
    can_send_more,
    with_fewer_messages,
    with_scaled_thresholds,
)
from motefuse_trainer.parallel import map_on_cores

_THRESHOLDS = (0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97)
_THRESHOLD_FACTORS = (0.6, 0.75, 0.9, 1, 1.15, 1.4, 2)
_MESSAGE_FACTORS = (0.25, 0.5, 1, 2, 4)
MOST_LOST_NODES = 24


@dataclass(frozen=True)
class Point:
    setting: str
    result: Evaluation
    own: bool  # the network as it is


def by_sensitivity(network: Network, labelled: Sequence[LabelledLog]) -> list[Point]:
    """Score several alarm thresholds. For a model with no probability, move the sensors' thresholds."""
    own = network.policy.low
    if not network.model_class.gives_probability:
        settings = [
            (f"thresholds {reach:g} times as far", with_scaled_thresholds(network, reach), reach == 1)
            for reach in _THRESHOLD_FACTORS
        ]
    else:
        lows = sorted({own, *(round(threshold * CERTAIN) - 1 for threshold in _THRESHOLDS)})
        settings = [
            (f"above a probability of {low / CERTAIN:.2f}", alarming_above(network, low), low == own)
            for low in lows
        ]
    return _points(settings, labelled)


def by_message_rate(network: Network, labelled: Sequence[LabelledLog]) -> list[Point]:
    what = "heartbeat and steps" if network.rules[0].sends_value else "heartbeat"
    return _points(
        [
            (f"{factor:g} times the {what}", with_fewer_messages(network, factor), factor == 1)
            for factor in _MESSAGE_FACTORS
            if factor >= 1 or can_send_more(network)
        ],
        labelled,
    )


def without_each_node(network: Network, labelled: Sequence[LabelledLog]) -> dict[str, Evaluation]:
    """Score the network with one node removed, for each of the nodes that it relies on most."""
    nodes, reliance = network.site.node_channels(), np.array(network.policy.reliance)

    def without(one: LabelledLog, channels: list[int]) -> LabelledLog:
        counts = one.timeline.counts.copy()
        counts[channels] = OFF
        fill_sums(network.site, counts)
        return dataclasses.replace(one, timeline=dataclasses.replace(one.timeline, counts=counts))

    relied = sorted(nodes, key=lambda node: -reliance[nodes[node]].sum())[:MOST_LOST_NODES]
    scores = map_on_cores(
        lambda node: score(network, [without(one, nodes[node]) for one in labelled]), relied
    )
    return dict(zip(relied, scores, strict=True))


def _points(settings: list[tuple[str, Network, bool]], labelled: Sequence[LabelledLog]) -> list[Point]:
    return map_on_cores(lambda each: Point(each[0], score(each[1], labelled), each[2]), settings)
