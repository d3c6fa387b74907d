"""The clusters that share a period: joins their station to the broker, for a clock to drive."""

import logging
import math
import socket
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress

import msgspec

from motefuse.codes import DECISION_NAMES
from motefuse.engine import Outcome
from motefuse.head.decisions.publisher import Outlets
from motefuse.head.detection.detector import Verdict
from motefuse.head.inputs.router import RIVAL
from motefuse.head.integrations.systemd import notify
from motefuse.head.request_handlers import Desk
from motefuse.head.station import Station
from motefuse.mqtt import topics
from motefuse.mqtt.connection import Link, exchange
from motefuse_node.config import OFFLINE, ONLINE, record_topic

START_SECONDS = 5.0  # for a broker that is starting at the same time
_FLUSH_SECONDS = 3.0
_SAVE_SECONDS = 3600  # between saves of baselines, when no decision changes
_TEND_SECONDS, _MEND_SECONDS = 1.0, 0.05  # between looks at the links: when all are up, and when not
_STUCK_SECONDS = 30

_log = logging.getLogger(__name__)


class Daemon:
    def __init__(self, station: Station) -> None:
        services, clusters = station.services, station.clusters
        self.period_seconds = station.cores.bundles[0].network.site.period_seconds
        self.stopping = self._parted = False
        self._station, self._cores, self._clusters = station, station.cores, clusters
        self._services, self._desk = services, Desk(station)
        self._everyone = range(len(clusters))
        self._statuses: dict[int, bytes] = {}
        self._drifts: dict[int, dict[str, str]] = {}
        self._take_stock()
        self._input_link = Link(
            services.address,
            " ".join(["inputs", services.name, *sorted(clusters)]),
            on_up=self._greet,
            on_down=station.inbox.lose,
            on_message=self._take if services.home_assistant else station.inbox.take,
            will=lambda: (topics.head_status(services.name), OFFLINE),
        )
        self._outlets = Outlets(services.address, self._cores, clusters, services.name, self._repeat)
        self._links = [*self._outlets.links, self._input_link]
        station.inbox.on_alarm = station.pausing.on_verdict = lambda verdict: self._publish([verdict])
        station.inbox.on_request = self._answer
        station.pausing.on_fresh_start = self._start_afresh
        station.collector.on_signal = self._send_signal
        station.rollout.on_change = self._follow_rollout
        self._save_at = time.monotonic() + _SAVE_SECONDS
        self._tend_at = self._tended_at = self._busy_until = 0.0
        self._echo_by = math.inf
        self._wake, self._waker = socket.socketpair()
        self._waker.setblocking(False)

    @property
    def reports(self) -> int:
        return self._station.inbox.reports

    def is_healthy(self) -> bool:
        """Safe from another thread."""
        return all(link.up for link in self._links) and time.monotonic() - self._tended_at < _STUCK_SECONDS

    def metrics(self) -> dict[str, int]:
        """Safe from another thread."""
        inbox = self._station.inbox
        decisions = Counter(core.head.decisions[cluster] for cluster, core in enumerate(self._cores.running))
        return {
            "reports_total": inbox.reports,
            "reports_lost_total": self._cores.order.lost,
            "messages_refused_total": sum(inbox.faults.copy().values()) + self._input_link.oversized,
            "rival_decisions_total": inbox.faults[RIVAL],
            "changes_dropped_total": self._station.journal.dropped,
            "connections_down": sum(not link.up for link in self._links),
            "channels_drifted": sum(map(len, self._drifts.copy().values())),
        } | {f'clusters{{decision="{name}"}}': decisions[code] for code, name in enumerate(DECISION_NAMES)}

    def start(self) -> None:
        """Returns with every link up and the nodes' rules at the broker."""
        deadline = time.monotonic() + START_SECONDS
        while not self.stopping and not all(link.up and link.flushed for link in self._links):
            for link in self._links:
                link.require_by(deadline)
            self.listen(_MEND_SECONDS)
        if not self.stopping:
            served = topics.decision(self._clusters[0] if len(self._clusters) == 1 else "+")
            _log.info(
                "Head %s is connected to %s. Decisions are on %s.",
                self._services.name,
                self._services.address,
                served,
            )

    def listen(self, seconds: float) -> bool:
        if (now := time.monotonic()) >= self._tend_at:
            self._tend()
            seconds -= time.monotonic() - now
        more = exchange(self._links, max(0.0, min(seconds, self._tend_at - now)), self._wake)
        return (
            more or self._has_limits or now < self._busy_until or any(link.is_pressed for link in self._links)
        )

    def distrust_inputs(self) -> None:
        _log.warning("The head was stalled, so its inputs are unknown until they report again.")
        # A new connection is the one sure way to be rid of all that was waiting on the old.
        self._input_link.drop("the head was stalled")
        self._station.inbox.lose()
        self._tend_at = 0.0

    def tick(self) -> Outcome:
        station = self._station
        outcome, verdicts = self._cores.tick(self._input_link.up)
        station.collector.tick()
        if verdicts:
            self._publish(verdicts)
        station.scribe.tick()
        station.pausing.tick()
        station.rollout.tick()
        return outcome

    def stop(self) -> None:
        """Safe in a signal handler."""
        self.stopping = True
        with suppress(OSError):
            self._waker.send(b"\0")

    def close(self) -> None:
        """A clean disconnect cancels the wills, so this says what they would have said."""
        self.stopping = self._parted = True
        station = self._station
        try:
            notify(b"STOPPING=1")
            running = enumerate(self._cores.running)
            self._publish([core.head.parting_verdict(cluster) for cluster, core in running], parting=True)
            station.journal.save(self._everyone)
            station.scribe.flush()
            self._input_link.publish(topics.head_status(self._services.name), OFFLINE)
            deadline = time.monotonic() + _FLUSH_SECONDS
            while (
                busy := [link for link in self._links if not link.flushed]
            ) and time.monotonic() < deadline:
                exchange(busy, _MEND_SECONDS, self._wake)
            station.journal.confirm(self._outlets.has_delivered)
        finally:
            for link in self._links:
                link.close()
            self._wake.close()
            self._waker.close()
            station.rollout.close()

    def _take_stock(self) -> None:
        networks = [bundle.network for bundle in self._cores.bundles]
        self.grace_seconds = min(network.site.grace_ticks for network in networks) * self.period_seconds
        self._has_limits = any(rule.has_limits for network in networks for rule in network.rules)

    def _tend(self) -> None:
        station, self._tended_at = self._station, time.monotonic()
        notify(b"WATCHDOG=1")
        station.journal.confirm(self._outlets.has_delivered)
        station.scribe.tend()
        station.alerts.tend()
        self._send_statuses(self._cores.take_shifts())
        if self._tended_at >= self._echo_by and self._input_link.up:
            self._echo_by = math.inf
            # Under MQTT 3.1.1 a broker drops what its access list forbids, and says nothing.
            for cluster in sorted(station.inbox.unechoed)[:1]:
                _log.error(
                    "The broker has not sent %s back, so it may forbid this user that cluster's topics. "
                    "Check its "
                    "access list, or provision again with --cluster %s.",
                    topics.decision(cluster),
                    cluster,
                )
        if self._tended_at >= self._save_at:
            self._save_at = self._tended_at + _SAVE_SECONDS
            station.journal.save(self._everyone)
        # Connecting can block for seconds, so the links come back one at a time, in order.
        down = [link for link in self._links if not link.up]
        for link in self._links:
            if link.up or link is down[0]:
                link.tend()
        self._tend_at = time.monotonic() + (_MEND_SECONDS if down else _TEND_SECONDS)

    def _repeat(self, clusters: Sequence[int]) -> None:
        self._tend_at = 0.0
        for cluster, payload in self._station.journal.undelivered():
            if cluster in clusters:
                # Not retained: a subscriber that comes now must not take an old decision for the present one.
                self._outlets.publish(cluster, payload, retain=False)
        self._publish([self._cores.running[cluster].head.verdict(cluster) for cluster in clusters])

    def _greet(self) -> None:
        """Subscribes first, because nodes answer their rules with a report."""
        home_assistant = self._services.home_assistant
        self._input_link.subscribe(
            [*self._station.inbox.filters, *([home_assistant.birth_topic] if home_assistant else [])]
        )
        for cluster in self._everyone:
            self._send_rules(cluster)
            self._send_signal(cluster, self._station.collector.signal(cluster))
        self._echo_by = time.monotonic() + START_SECONDS
        self._statuses.clear()
        self._send_statuses(self._everyone)
        self._send_discovery(self._everyone)
        self._input_link.publish(topics.head_status(self._services.name), ONLINE)

    def _take(self, topic: str, payload: bytes, retained: bool) -> None:
        assert self._services.home_assistant is not None
        if topic == self._services.home_assistant.birth_topic and payload == ONLINE and not retained:
            self._send_discovery(self._everyone)
        self._station.inbox.take(topic, payload, retained)

    def _answer(self, cluster: int, verb: str, payload: bytes) -> None:
        if not self.stopping:
            self._busy_until = time.monotonic() + _TEND_SECONDS  # a push or a fetch is many requests
            answer = self._desk.answer(cluster, verb, payload)
            self._send_statuses([cluster])
            self._input_link.publish(
                topics.answer(self._clusters[cluster]), msgspec.json.encode(answer), retain=False
            )

    def _follow_rollout(self, cluster: int, switched: Verdict | None) -> None:
        station = self._station
        self._take_stock()
        self._input_link.subscribe(station.inbox.follow(cluster))
        self._send_rules(cluster)
        if switched:
            self._publish([switched])
            station.journal.save([cluster])
            station.scribe.note_bundles({cluster: self._cores.running[cluster].bundle})
            station.collector.follow(cluster, switched.decision)
            self._send_discovery([cluster])
        self._send_statuses([cluster])

    def _start_afresh(self, cluster: int) -> None:
        self._station.journal.save([cluster])
        self._send_rules(cluster)

    def _send_rules(self, cluster: int) -> None:
        for node, rules in self._cores.node_rules(cluster).items():
            self._input_link.publish(topics.rules(self._clusters[cluster], node), msgspec.json.encode(rules))

    def _send_signal(self, cluster: int, signal: bytes) -> None:
        self._input_link.publish(record_topic(self._clusters[cluster]), signal)

    def _send_statuses(self, clusters: Iterable[int]) -> None:
        for cluster in clusters:
            status = self._station.status(cluster)
            for channel in status.drift.keys() - self._drifts.get(cluster, {}).keys():
                _log.warning(
                    "Cluster %s has drifted: %r %s.", self._clusters[cluster], channel, status.drift[channel]
                )
            self._drifts[cluster] = status.drift
            if (payload := msgspec.json.encode(status)) != self._statuses.get(cluster):
                self._statuses[cluster] = payload
                self._input_link.publish(topics.status(self._clusters[cluster]), payload)

    def _send_discovery(self, clusters: Iterable[int]) -> None:
        if home_assistant := self._services.home_assistant:
            for cluster in clusters:
                name, site = self._clusters[cluster], self._cores.running[cluster].bundle.network.site
                self._input_link.publish(
                    home_assistant.topic(name), home_assistant.config(name, site, self._services.name)
                )

    def _publish(self, verdicts: Sequence[Verdict], parting: bool = False) -> None:
        if self._parted and not parting:
            return
        station = self._station
        written = list(zip(verdicts, station.journal.record(verdicts, parting), strict=True))
        for verdict, (payload, _) in written:
            self._outlets.publish(verdict.cluster, payload)
        for verdict, (payload, changed) in written:
            if changed:
                station.scribe.add_decision(verdict.cluster, payload)
                station.collector.follow(verdict.cluster, verdict.decision)
                station.alerts.follow(verdict.cluster, verdict.decision)
