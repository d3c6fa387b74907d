"""Scoring variations of a network: more or less sensitive, with more or fewer messages, or less a node."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from motefuse.codes import CERTAIN, OFF
from motefuse.network import Network
from motefuse_trainer.dataset.timeline import fill_sums
from motefuse_trainer.evaluation import Evaluation, LabelledLog, score, score_results
from motefuse_trainer.fitting.adjustments import (
    alarming_above,
    can_send_more,
    with_fewer_messages,
    with_scaled_thresholds,
)
from motefuse_trainer.parallel import map_on_cores
from motefuse_trainer.replay.network import replay
from motefuse_trainer.replay.recorded_nodes import RecordedNodes

_THRESHOLDS = (0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97)
_THRESHOLD_FACTORS = (0.6, 0.75, 0.9, 1, 1.15, 1.4, 2)
_MESSAGE_FACTORS = (0.25, 0.5, 1, 2, 4)
MOST_LOST_NODES = 24


@dataclass(frozen=True)
class Point:
    setting: str
    result: Evaluation
    own: bool  # the network as it is


class TradeOffs:
    """Scores variations on some logs. Those that leave the nodes' rules alone share one run of the nodes."""

    def __init__(
        self, network: Network, labelled: Sequence[LabelledLog], sent: Sequence[RecordedNodes] = ()
    ) -> None:
        """Give `sent` if the nodes have been run on these logs already."""
        self._network, self._labelled = network, labelled
        self._sent = sent or [RecordedNodes.of(network, one.timeline.counts) for one in labelled]

    def by_sensitivity(self) -> list[Point]:
        """Score several alarm thresholds. For a model with no probability, move the sensors' thresholds."""
        network, own = self._network, self._network.policy.low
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
        return self._points(settings)

    def by_message_rate(self) -> list[Point]:
        network = self._network
        what = "heartbeat and steps" if network.rules[0].sends_value else "heartbeat"
        return self._points(
            [
                (f"{factor:g} times the {what}", with_fewer_messages(network, factor), factor == 1)
                for factor in _MESSAGE_FACTORS
                if factor >= 1 or can_send_more(network)
            ]
        )

    def without_each_node(self) -> dict[str, Evaluation]:
        """Score the network with one node removed, for each of the nodes that it relies on most."""
        nodes, reliance = self._network.site.node_channels(), np.array(self._network.policy.reliance)
        relied = sorted(nodes, key=lambda node: -reliance[nodes[node]].sum())[:MOST_LOST_NODES]
        return dict(zip(relied, map_on_cores(self._without, relied), strict=True))

    def _without(self, node: str) -> Evaluation:
        site = self._network.site
        nodes = site.node_channels()
        channels, labelled = nodes[node], []
        for one in self._labelled:
            counts = one.timeline.counts.copy()
            counts[channels] = OFF
            fill_sums(site, counts)
            labelled.append(
                dataclasses.replace(one, timeline=dataclasses.replace(one.timeline, counts=counts))
            )
        sums = ({position, *inputs} for position, inputs in site.sum_inputs().items())
        # A sum that joins this node to others changes what those send.
        if any(one.intersection(channels) and one.difference(channels) for one in sums):
            return score(self._network, labelled)
        sent = [own.without(list(nodes).index(node), channels) for own in self._sent]
        return _score_sent(self._network, labelled, sent)

    def _points(self, settings: list[tuple[str, Network, bool]]) -> list[Point]:
        def point(setting: str, network: Network, own: bool) -> Point:
            if own or (network.site, network.rules) == (self._network.site, self._network.rules):
                return Point(setting, _score_sent(network, self._labelled, self._sent), own)
            return Point(setting, score(network, self._labelled), own)

        return map_on_cores(lambda each: point(*each), settings)


def _score_sent(
    network: Network, labelled: Sequence[LabelledLog], sent: Sequence[RecordedNodes]
) -> Evaluation:
    results = [
        replay(network, one.timeline.counts, nodes=own) for one, own in zip(labelled, sent, strict=True)
    ]
    return score_results(network, labelled, results)
