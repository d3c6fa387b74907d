"""The parts that serve a daemon's clusters, built from the stored state, and their status."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from motefuse.head.control.collect import Collector
from motefuse.head.control.pause import Pausing
from motefuse.head.control.rollout import Plan, Rollout
from motefuse.head.decisions.alarm_history import Episodes
from motefuse.head.decisions.outbox import Journal
from motefuse.head.detection.cluster import Cores
from motefuse.head.inputs.router import Inbox
from motefuse.head.integrations.home_assistant import HomeAssistant
from motefuse.head.notify.config import Notifications
from motefuse.head.notify.schedule import Alerts
from motefuse.head.notify.webhooks import Courier
from motefuse.head.requests import ClusterStatus, Health, Pushing
from motefuse.head.storage.batch_writer import Scribe
from motefuse.head.storage.recordings_db import Archive
from motefuse.head.storage.state_db import Store
from motefuse.mqtt.address import Address


@dataclass(frozen=True)
class Services:
    """What all of a head's daemons share."""

    name: str
    address: Address
    store: Store
    archive: Archive
    notifications: Notifications
    couriers: Sequence[Courier]
    home_assistant: HomeAssistant | None


class Station:
    def __init__(self, services: Services, plans: dict[str, Plan]) -> None:
        store, name = services.store, services.name
        self.services, self.clusters = services, list(plans)
        self.cores = Cores([plan.running for plan in plans.values()])
        self.scribe = Scribe(services.archive, self.clusters)
        self.episodes = Episodes(store, self.scribe, self.clusters, bool(services.couriers))
        self.journal = Journal(store, self.cores, self.episodes, self.clusters, name)
        self.pausing = Pausing(store, self.scribe, self.cores, self.clusters)
        self.rollout = Rollout(store, self.cores, self.clusters, list(plans.values()))
        self.collector = Collector(store, self.cores, self.clusters)
        self.alerts = Alerts(
            services.notifications, services.couriers, self.cores, self.episodes, self.clusters, name
        )
        self.inbox = Inbox(self.cores, self.scribe, self.clusters, name)
        self.scribe.note_bundles({cluster: core.bundle for cluster, core in enumerate(self.cores.running)})

    def status(self, cluster: int) -> ClusterStatus:
        bundle, head = self.cores.running[cluster]
        in_order = head.missing(cluster)
        missing, paused = set(in_order), set(self.cores.paused(cluster))
        collection = self.collector.collections.get(cluster)
        return ClusterStatus(
            head=self.services.name,
            model=bundle.id,
            trained=bundle.network.is_trained,
            nodes={
                node: "other rules"
                if (cluster, node) in self.cores.strangers
                else _health(own - paused, missing)
                for node, own in bundle.network.site.node_channel_names().items()
            },
            missing=in_order,
            drift=head.drifted(cluster),
            paused={
                name or "*": _moment(span.end) for name, span in self.pausing.pauses[cluster].spans.items()
            },
            collecting_until=_moment(collection.end) if collection else None,
            unacknowledged=self.alerts.is_unacknowledged(cluster),
            pushing=self._pushing(cluster),
            previous=self.rollout.previous(cluster) or None,
            discovery=home.topic(self.clusters[cluster]) if (home := self.services.home_assistant) else None,
        )

    def _pushing(self, cluster: int) -> Pushing | None:
        if (staged := self.cores.staged(cluster)) is None:
            return None
        awaited, missing = self.cores.awaited(cluster), set(staged.head.missing(cluster))
        return Pushing(
            staged.bundle.id,
            {
                node: "waiting" if node in awaited else "away" if own <= missing else "ready"
                for node, own in staged.bundle.network.site.node_channel_names().items()
            },
            None if awaited else self.cores.objection(cluster),
        )


def _health(channels: set[str], missing: set[str]) -> Health:
    if not channels:
        return "paused"
    return "ok" if channels.isdisjoint(missing) else "silent" if channels.issubset(missing) else "faulty"


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds), UTC)
