"""Taking a channel's present level as normal, once, at an operator's request.

The channel's baseline and guard start again from its next readings. A node learns of this from a number in
its rules, and repeats the number in its reports. The head then takes the number out of the rules again, so
that no later boot and no other board accepts its own level.
"""

import logging

from motefuse.head.clock import Clock
from motefuse.head.control.countdown import Countdown
from motefuse.head.control.pause import check_channel
from motefuse.head.detection.cluster import Cluster
from motefuse.head.detection.cluster_group import ClusterGroup
from motefuse.head.events import Event, RulesChanged, StatusChanged
from motefuse.head.storage.batch_writer import BatchWriter
from motefuse.head.storage.state_db import Acceptance, Pauses, StateDb
from motefuse.lorawan.rules_transfer import piece_seconds
from motefuse.recordings import Pause
from motefuse_node.frame import EPOCH_MASK

_DAY_SECONDS = 86_400  # for which a LoRaWAN node's downlinks may all be spent
_LEEWAY = 3  # times the mean time that its pieces take

_log = logging.getLogger(__name__)


class Acceptor:
    def __init__(
        self,
        state: StateDb,
        writer: BatchWriter,
        clusters: ClusterGroup,
        pauses: dict[Cluster, Pauses],
        clock: Clock,
    ) -> None:
        """`pauses` has each cluster's stored record, which acceptances share with pauses."""
        self._state, self._writer, self._pauses, self._clock = state, writer, pauses, clock
        self._countdown = Countdown[tuple[Cluster, str]](clusters.period_seconds, clock)
        self._done: list[str] = []  # the ids of the latest requests
        for cluster, record in pauses.items():
            for node, acceptance in record.accepting.items():
                self._countdown.start((cluster, node), acceptance.start, acceptance.end)
            self._tell_cluster(cluster)

    def accept(self, cluster: Cluster, channel: str, request_id: str) -> list[Event]:
        """Accept one channel's level, or all. A request that is sent twice is carried out once."""
        check_channel(cluster, channel)
        if request_id in self._done:
            return []
        self._done = [*self._done[-100:], request_id] if request_id else self._done
        record, now, by_node = self._pauses[cluster], self._clock.time(), dict[str, list[str]]()
        for name, one in cluster.channels().items():
            if channel in (name, "", *one.sum):
                for detector in cluster.detectors:
                    detector.accept(name)
                if one.node in cluster.history.state.streams and one.node not in cluster.gone:
                    by_node.setdefault(one.node, []).append(name)
        for node, names in by_node.items():
            number = max(record.fresh.get(node, {}).values(), default=0) + 1
            number += 0 if number & EPOCH_MASK else 1  # a node with no number reports 0
            record.fresh[node] = record.fresh.get(node, {}) | dict.fromkeys(names, number)
            earlier = record.accepting[node].channels if node in record.accepting else []
            end = now + _patience_seconds(cluster, node)
            record.accepting[node] = Acceptance(now, end, sorted({*earlier, *names}))
            self._countdown.start((cluster, node), now, end)
        self._writer.write_now(cluster.name, Pause(now, now, channel, accepted=True))
        _log.info("Cluster %s: the present level of %r is accepted.", cluster.name, channel or "everything")
        return self._save(cluster)

    def follow_report(self, cluster: Cluster, node: str, epoch: int) -> list[Event]:
        """Call this for each report from a node that has been asked to accept a level."""
        asked = cluster.accepting.get(node)
        return self._end(cluster, node) if asked and max(asked.values()) & EPOCH_MASK == epoch else []

    def tick(self) -> list[Event]:
        events = []
        for cluster, node in self._countdown.tick():
            _log.warning(
                "Cluster %s: node %s did not answer, so its level is not accepted.", cluster.name, node
            )
            events += self._end(cluster, node)
        return events

    def _end(self, cluster: Cluster, node: str) -> list[Event]:
        self._countdown.ticks.pop((cluster, node), None)
        del self._pauses[cluster].accepting[node]
        return self._save(cluster)

    def _save(self, cluster: Cluster) -> list[Event]:
        self._state.save_pauses(cluster.name, self._pauses[cluster])
        self._tell_cluster(cluster)
        return [RulesChanged(cluster), StatusChanged(cluster)]

    def _tell_cluster(self, cluster: Cluster) -> None:
        record = self._pauses[cluster]
        cluster.accepting = {
            node: {name: record.fresh[node][name] for name in acceptance.channels}
            for node, acceptance in record.accepting.items()
        }


def _patience_seconds(cluster: Cluster, node: str) -> float:
    """How long the head goes on asking. A sleeping node hears of it at its next heartbeat."""
    site = cluster.running.site
    seconds = site.node_timeout_ticks(node) * site.period_seconds
    if node in site.modems():
        pieces_ahead = cluster.staging.pieces.get(node, 0) if cluster.staging else 0
        seconds += _DAY_SECONDS + _LEEWAY * (pieces_ahead + 1) * piece_seconds(site, node)
    return seconds
