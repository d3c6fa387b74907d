"""The parts that serve one group of clusters, built from the stored state."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from motefuse.codes import DECISION_NAMES
from motefuse.errors import MotefuseError
from motefuse.head.backup.server import Backups, BackupServer
from motefuse.head.charts.charts import Charts
from motefuse.head.clock import Clock
from motefuse.head.control.accept import Acceptor
from motefuse.head.control.bundle_checks import check_tiers, checked
from motefuse.head.control.collect import Collector
from motefuse.head.control.lorawan_checks import DeviceOwners, server_broker
from motefuse.head.control.outputs import OutputControl
from motefuse.head.control.pause import Pauser
from motefuse.head.control.predecessor import Predecessors
from motefuse.head.control.rollout import Rollout
from motefuse.head.control.start_plan import StartPlan
from motefuse.head.decisions.alarm_history import AlarmHistory
from motefuse.head.decisions.outbox import Outbox
from motefuse.head.detection.batch import Batch
from motefuse.head.detection.cluster_group import ClusterGroup
from motefuse.head.detection.late_alarms import Replayer
from motefuse.head.health.monitor import HealthMonitor
from motefuse.head.inputs.router import Router
from motefuse.head.integrations.home_assistant import HomeAssistant
from motefuse.head.lorawan.devices import Devices
from motefuse.head.notify.config import Notifications
from motefuse.head.notify.schedule import NoticeSchedule
from motefuse.head.notify.sender import NoticeSender
from motefuse.head.notify.webhooks import WebhookQueue
from motefuse.head.problems import Problems
from motefuse.head.storage.batch_writer import BatchWriter
from motefuse.head.storage.recordings_db import RecordingsDb
from motefuse.head.storage.state_db import StateDb
from motefuse.head.values.latest import LatestValues


@dataclass(frozen=True)
class Resources:
    """What all of a head's groups of clusters share."""

    name: str
    clock: Clock
    state: StateDb
    recordings: RecordingsDb
    checker: Executor  # for the slow check of a pushed bundle
    notifications: Notifications = field(default_factory=Notifications)
    webhooks: Sequence[WebhookQueue] = ()
    home_assistant: HomeAssistant | None = None
    backups: Backups = field(default_factory=Backups)
    device_owners: DeviceOwners = field(default_factory=DeviceOwners)
    lorawan_authority: Path | None = None  # to trust for the network server's broker


class Parts:
    def __init__(self, resources: Resources, plans: Mapping[str, StartPlan]) -> None:
        state, name, clock = resources.state, resources.name, resources.clock
        self.resources = resources
        self.clusters = clusters = _restored_clusters(state, plans, clock.time())
        self.writer = BatchWriter(resources.recordings, clock)
        self.writer.write_sites((cluster.name, cluster.bundle) for cluster in clusters)
        for cluster in clusters:
            self.writer.begin(cluster.name, DECISION_NAMES[cluster.running.decision])
        self.values = LatestValues(clock)
        self.alarms = AlarmHistory(state, self.writer, clock, bool(resources.webhooks))
        self.charts = Charts(resources.recordings, self.writer, self.alarms, clusters.by_name, clock)
        self.outbox = Outbox(state, clusters, self.alarms, name, clock)
        self.outputs = OutputControl(self.outbox, self.alarms, clock)
        self.pauser = Pauser(state, self.writer, clusters, clock)
        self.acceptor = Acceptor(state, self.writer, clusters, self.pauser.pauses, clock)
        self.rollout = Rollout(state, clusters, plans, resources.checker, resources.device_owners)
        self.predecessors = Predecessors(state, clusters, self.rollout, self.outbox)
        self.collector = Collector(state, clusters, clock)
        settings, sender = resources.notifications, NoticeSender(resources.webhooks, self.values, name, clock)
        self.health = HealthMonitor(state, clusters, settings.unknown_seconds, clock)
        self.notices = NoticeSchedule(settings, sender, state, clusters, self.alarms, self.health, clock)
        self.problems = Problems(clusters, clock)
        self.router = Router(clusters, self.writer, self.values, name, clock)
        given = {cluster: plans[cluster.name].given.network.site for cluster in clusters}
        address = server_broker(given.values(), resources.lorawan_authority)
        self.lorawan = Devices(given, address, resources.device_owners, state, self.router, clock)
        stores = (state, resources.recordings)
        self.backups = BackupServer(resources.backups, stores, plans, self._save, name, clock)

    def _save(self) -> None:
        self.outbox.save(self.clusters)
        self.writer.flush()


def _restored_clusters(state: StateDb, plans: Mapping[str, StartPlan], now_seconds: float) -> ClusterGroup:
    """The clusters as they were when the head stopped, with their alarms and their staged bundles."""
    clusters = ClusterGroup({name: plan.running for name, plan in plans.items()})
    staged = {plan.staged.id: plan.staged for plan in plans.values() if plan.staged}
    batches = {key: Batch(bundle, len(clusters)) for key, bundle in staged.items()}
    earlier = _earlier_bundles(state, plans.values())
    for cluster in clusters:
        cluster.earlier = [earlier[key] for key in plans[cluster.name].deployment.earlier if key in earlier]
        if saved := state.clusters.get(cluster.name):
            cluster.restore(saved, now_seconds)
        if (plan := plans[cluster.name]).staged:
            clusters.stage(cluster, batches[plan.staged.id], plan.deployment.forced)
    for bundle in clusters.bundles:
        check_tiers(bundle.network.site, plans)
    return clusters


def _earlier_bundles(state: StateDb, plans: Iterable[StartPlan]) -> dict[str, Replayer]:
    """A node that was away during a change of bundle still has events under the old rules to deliver."""
    replayers = {}
    for bundle_id in {key for plan in plans for key in plan.deployment.earlier}:
        with suppress(MotefuseError):  # a rollback to it says what is wrong
            replayers[bundle_id] = Replayer(checked(state.bundle(bundle_id), "native"))
    return replayers
