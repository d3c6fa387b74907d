"""A cluster's status, as the head publishes it and as it answers a request."""

from datetime import UTC, datetime, timedelta
from typing import Literal

from msgspec import UNSET
from msgspec.structs import asdict

from motefuse.head.detection.cluster import Cluster
from motefuse.head.parts import Parts
from motefuse.head.requests import ClusterStatus, Downlinks, Health, OutputStatus, Pushing, ReadStatus
from motefuse.lorawan.rules_transfer import piece_seconds


def cluster_status(parts: Parts, cluster: Cluster) -> ClusterStatus:
    missing = cluster.running.missing()
    collection, home_assistant = parts.collector.collections.get(cluster), parts.resources.home_assistant
    outputs = parts.outputs.statuses(cluster)
    return ClusterStatus(
        head=parts.resources.name,
        model=cluster.bundle.id,
        trained=cluster.bundle.network.is_trained,
        nodes=_with_output_nodes(_node_health(cluster, set(missing)), outputs),
        missing=missing,
        drift=cluster.running.drifted(),
        paused={name or "*": _moment(span.end) for name, span in parts.pauser.pauses[cluster].spans.items()},
        collecting_until=_moment(collection.end) if collection else None,
        unacknowledged=parts.notices.is_unacknowledged(cluster) or parts.outputs.is_sounding(cluster),
        pushing=_pushing(cluster, parts.clusters.awaited(cluster)),
        previous=parts.rollout.previous(cluster) or None,
        accepting=list(cluster.accepting),
        discovery=home_assistant.topic(cluster.name) if home_assistant else None,
        problem=cluster.problem or None,
        broker_problems=[*parts.problems.of(cluster), *parts.lorawan.problems(cluster)],
        warnings=parts.health.of(cluster),
        outputs=outputs,
        lorawan=_downlinks(parts, cluster) or UNSET,
    )


def read_status(parts: Parts, cluster: Cluster) -> ReadStatus:
    """A node that is awake answers with its last tick. Of any other channel, the head has the latest."""
    site, now = cluster.running.site, datetime.fromtimestamp(parts.resources.clock.time(), UTC)
    awaited = {name: now if one.stale else one.time for name, one in parts.values.latest(cluster).items()}
    last_tick = now - timedelta(seconds=site.period_seconds)
    unasked = {name for name, node in site.nodes.items() if node.sleep or node.lorawan}
    for name, channel in site.measured_channels().items():
        if not channel.is_foreign and channel.node not in unasked:
            awaited[name] = max(awaited.get(name, last_tick), last_tick)
    return ReadStatus(**asdict(cluster_status(parts, cluster)), awaited=awaited)


def _downlinks(parts: Parts, cluster: Cluster) -> dict[str, Downlinks]:
    site, pieces = cluster.running.site, cluster.staging.pieces if cluster.staging else {}
    return {
        name: Downlinks(
            round(piece_seconds(site, name)),
            pieces.get(name, 0),
            node.pieces_left(),
            node.link.downlinks_left(parts.resources.clock.time()),
        )
        for name, node in parts.lorawan.nodes(cluster).items()
        if name in site.modems()
    }


def _node_health(cluster: Cluster, missing: set[str]) -> dict[str, Health]:
    paused, health = set(cluster.paused()), dict[str, Health]()
    measured = (
        cluster.running.site.measured_channels().keys()
    )  # a sum may be missing for another node's fault
    for node, names in cluster.running.site.node_channel_names().items():
        channels = (names & measured) - paused
        if node in cluster.on_other_rules:
            health[node] = "other rules"
        elif cluster.has_twin(node):
            health[node] = "two boards"
        elif not channels:
            health[node] = "paused"
        elif channels.isdisjoint(missing):
            health[node] = "ok"
        else:
            health[node] = "silent" if channels <= missing else "faulty"
    return health


def _with_output_nodes(health: dict[str, Health], outputs: dict[str, OutputStatus]) -> dict[str, Health]:
    """A node that has no channel is judged by its outputs."""
    for node in dict.fromkeys(one.node for one in outputs.values() if one.node not in health):
        unknown = [one.state == "unknown" for one in outputs.values() if one.node == node]
        health[node] = "silent" if all(unknown) else "faulty" if any(unknown) else "ok"
    return health


def _pushing(cluster: Cluster, awaited: list[str]) -> Pushing | None:
    if (staging := cluster.staging) is None:
        return None
    staged, is_settled = staging.detector, not awaited and staging.is_settled()
    missing, known_before = set(staged.missing()) - set(cluster.paused()), staging.known_before()
    nodes: dict[str, Literal["waiting", "ready", "away"]] = {}
    for node, own in staged.site.node_channel_names().items():
        if node not in awaited and not own <= missing:
            nodes[node] = "ready"
        elif node in awaited or node in staging.heard or own & known_before:
            nodes[node] = "waiting"
        else:
            nodes[node] = "away" if is_settled or node in cluster.gone else "waiting"
    return Pushing(staged.bundle.id, nodes, staging.objection() if is_settled else None)


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds), UTC)
