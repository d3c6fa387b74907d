"""Handing each event that a part of the head returns to the parts that need it."""

import math
from collections.abc import Sequence

from motefuse.codes import CLEAR
from motefuse.head.announcements import Announcer
from motefuse.head.decisions.publisher import Publisher
from motefuse.head.detection.cluster import Cluster
from motefuse.head.events import (
    AcceptanceHeard,
    BundleSwitched,
    Decided,
    Event,
    HistoryChanged,
    NodeStatusDue,
    NodeStatusHeard,
    ReadingsWanted,
    ReceiptDue,
    Requested,
    RivalHeard,
    RulesChanged,
    StatusChanged,
    StrangerHeard,
    UploadsWanted,
)
from motefuse.head.parts import Parts
from motefuse.head.request_handlers import RequestHandler
from motefuse.head.requests import Status, verb
from motefuse.mqtt.interface import (
    Connection,
)

_REQUEST_BURST_SECONDS = 1.0  # a push or a fetch is many requests, each this soon after the last


class Dispatcher:
    def __init__(self, parts: Parts, publisher: Publisher, announcer: Announcer, inputs: Connection) -> None:
        self._parts, self._publisher, self._announcer, self._inputs = parts, publisher, announcer, inputs
        self.takes_requests = True
        self.requests_until = -math.inf  # more requests are likely until this monotonic time
        self._requests = RequestHandler(parts)
        self._changed_statuses: set[Cluster] = set()
        self._follow_bundles()

    def take_changed(self) -> set[Cluster]:
        """The clusters whose status an event has changed since the last call."""
        changed, self._changed_statuses = self._changed_statuses, set()
        return changed

    def publish_again(self, clusters: Sequence[Cluster]) -> None:
        """Publish the changes that the broker has not taken, and then the present decisions."""
        carried = dict.fromkeys(clusters)
        for cluster in self._publisher.refused.intersection(carried):
            self._publisher.refused.remove(cluster)
            self._parts.problems.forget_refused_decision(cluster)
        for cluster, payload in self._parts.outbox.undelivered():
            if cluster in carried:
                self._publisher.replay(cluster, payload)
        self.dispatch([Decided(cluster, cluster.running.verdict()) for cluster in carried])

    def dispatch(self, events: Sequence[Event]) -> None:
        """Hand each event on. All the decisions among them share one write to the disk."""
        if decisions := [event for event in events if isinstance(event, Decided)]:
            self._publish(decisions)
        if receipts := [event for event in events if isinstance(event, ReceiptDue)]:
            self._send_receipts(receipts)
        others = [event for event in events if not isinstance(event, (Decided, ReceiptDue))]
        for event in others:
            match event:
                case StatusChanged(cluster):
                    self._changed_statuses.add(cluster)
                    self.dispatch(self._parts.predecessors.take_reports(cluster))
                case UploadsWanted(cluster, signal):
                    self._announcer.signal(cluster, signal)
                case ReadingsWanted(cluster):
                    self._announcer.values.ask_nodes(cluster)
                case RulesChanged(cluster):
                    self._follow_rules(cluster)
                case BundleSwitched(cluster):
                    self._follow_switch(cluster)
                case RivalHeard(cluster, head_name):
                    self._parts.problems.add_rival(cluster, head_name)
                case HistoryChanged(cluster):
                    self._parts.outbox.save([cluster])
                case AcceptanceHeard(cluster, node, epoch):
                    self.dispatch(self._parts.acceptor.follow_report(cluster, node, epoch))
                case Requested():
                    self._answer(event)
        self._hear_nodes(others)
        self._command_outputs(events)

    def _hear_nodes(self, events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, NodeStatusHeard):
                self.dispatch(self._parts.predecessors.take_status(event.cluster, event.node, event.payload))
                self._parts.health.take_status(event.cluster, event.node, event.payload)
                self._parts.outputs.take_status(event.cluster, event.node, event.payload, event.retained)
                self._announcer.confirm_trial(event)
            elif isinstance(event, NodeStatusDue):
                self._announcer.node_status(event.cluster, event.node, event.payload)
            elif isinstance(event, StrangerHeard):
                self._parts.health.take_stranger(event.cluster, event.node)

    def _command_outputs(self, events: Sequence[Event]) -> None:
        """Any event may be news to an output: a decision, a new cause, a pause or an acknowledgement."""
        if self._parts.outputs.nodes:
            for cluster in dict.fromkeys(event.cluster for event in events):
                self._announcer.commands(cluster)

    def _publish(self, decisions: Sequence[Decided]) -> None:
        parts, events = self._parts, []
        numbered = parts.outbox.record(decisions)
        self._publisher.publish_together(numbered)
        for one in numbered:
            if one.changed:
                self._announcer.values.hurry(one.cluster)
                parts.writer.add_decision(one.cluster.name, one.payload)
                events += parts.collector.follow(one.cluster, one.decision)
                events += parts.notices.follow(one.cluster, one.decision)
        parts.notices.send_new()
        self._announcer.follow_clears(
            one.cluster for one in numbered if one.changed and one.decision == CLEAR
        )
        self.dispatch(events)

    def _send_receipts(self, receipts: Sequence[ReceiptDue]) -> None:
        """A node forgets what a receipt confirms, so that must be on the disk first."""
        reporting = dict.fromkeys(due.cluster for due in receipts if not due.for_upload)
        reports_stored = bool(reporting) and self._parts.outbox.save(reporting)
        uploads_stored = self._parts.writer.flush_clusters(
            due.cluster.name for due in receipts if due.for_upload
        )
        stored = [due for due in receipts if (uploads_stored if due.for_upload else reports_stored)]
        with self._inputs.one_send():
            for due in stored:
                if radio := self._parts.lorawan.nodes(due.cluster).get(due.node):
                    radio.take_receipt(due.receipt)
                # A node that is being moved to or from Wi-Fi may be listening there.
                self._announcer.receipt(due)

    def _answer(self, request: Requested) -> None:
        if self.takes_requests:
            self.requests_until = self._parts.resources.clock.monotonic() + _REQUEST_BURST_SECONDS
            answer, events = self._requests.answer(request)
            self.dispatch(events)
            # A live status shows that the head is alive, also to a user who may not read answers.
            self._announcer.statuses([request.cluster], always=request.verb == verb(Status))
            self._announcer.answer(request.cluster, request.verb, answer)

    def _follow_rules(self, cluster: Cluster) -> None:
        self._follow_bundles()
        self._parts.predecessors.follow_rules(cluster)
        self._parts.outbox.save([cluster])
        self._inputs.subscribe(self._parts.router.update(cluster))
        self._parts.lorawan.follow(cluster)
        self._announcer.rules(cluster)
        self._announcer.statuses([cluster])

    def _follow_switch(self, cluster: Cluster) -> None:
        self._parts.pauser.follow_renames(cluster)
        self._parts.notices.follow_renames(cluster)
        self._parts.values.follow_renames(cluster)
        self._changed_statuses.add(cluster)
        self._parts.writer.write_sites([(cluster.name, cluster.bundle)])
        self.dispatch(self._parts.collector.follow(cluster, cluster.running.decision))
        self._announcer.discovery([cluster])
        self._announcer.values.renew(cluster)

    def _follow_bundles(self) -> None:
        networks = [bundle.network for bundle in self._parts.clusters.bundles]
        self.grace_seconds = (
            min(network.site.grace_ticks for network in networks) * self._parts.clusters.period_seconds
        )
        self.has_limits = any(rule.has_limits for network in networks for rule in network.rules)
