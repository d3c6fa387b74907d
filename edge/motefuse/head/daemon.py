"""One bundle's clusters: joins their core to the broker, for a clock to drive."""

import logging
import math
import socket
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from motefuse.bundle import Bundle
from motefuse.engine import Outcome
from motefuse.errors import MotefuseError
from motefuse.head import topics
from motefuse.head.address import Address
from motefuse.head.core import Head, Verdict
from motefuse.head.decisions import DecisionWriter
from motefuse.head.inbox import RIVAL, Inbox
from motefuse.head.journal import Journal
from motefuse.head.link import Link, exchange
from motefuse.head.state import Store
from motefuse.head.systemd import notify
from motefuse.words import DECISION_NAMES
from motefuse_node.config import OFFLINE, ONLINE

MOST_WILLS = 16  # with more clusters than this, decisions expire instead of each having a connection
START_SECONDS = 5.0  # for a broker that is starting at the same time
_FLUSH_SECONDS = 3.0
_SAVE_SECONDS = 3600  # between saves of baselines, when no decision changes
_TEND_SECONDS, _MEND_SECONDS = 1.0, 0.05  # between looks at the links: when all are up, and when not

_log = logging.getLogger(__name__)


class Daemon:
    def __init__(
        self, bundle: Bundle, address: Address, clusters: Sequence[str], name: str, store: Store
    ) -> None:
        site = bundle.network.site
        self.period_seconds = site.period_seconds
        self.grace_seconds = site.grace_ticks * site.period_seconds
        self.stopping = False
        self._has_limits = any(rule.has_limits for rule in bundle.network.rules)
        self._address, self._clusters, self._name = address, clusters, name
        self._head = Head(bundle.network, len(clusters))
        self._inbox = Inbox(self._head, clusters, site, name)
        self._writer = DecisionWriter(bundle, name)
        self._journal = Journal(store, self._head, self._writer, clusters)
        self._save_at = time.monotonic() + _SAVE_SECONDS
        self._identity = " ".join([name, *sorted(clusters)])
        # Inputs have a link of their own, on MQTT 3.1.1, which paho reads twice as fast as MQTT 5.
        self._input_link = Link(
            address,
            f"inputs {self._identity}",
            on_up=self._greet,
            on_down=self._head.lose_inputs,
            on_message=self._take,
            will=lambda: (topics.head_status(name), OFFLINE),
        )
        if len(clusters) <= MOST_WILLS:
            self._decision_links = [self._link_with_will(cluster) for cluster in range(len(clusters))]
        else:
            self._decision_links = [self._link_with_expiry()] * len(clusters)
        self._links = [*dict.fromkeys(self._decision_links), self._input_link]
        self._tend_at = 0.0
        self._wake, self._waker = socket.socketpair()
        self._waker.setblocking(False)

    @property
    def reports(self) -> int:
        return self._inbox.reports

    def metrics(self) -> dict[str, int]:
        """Safe from another thread."""
        decisions = Counter(self._head.decisions)
        return {
            "reports_total": self._inbox.reports,
            "reports_lost_total": self._head.order.lost,
            "messages_refused_total": sum(self._inbox.faults.copy().values()) + self._input_link.oversized,
            "rival_decisions_total": self._inbox.faults[RIVAL],
            "changes_dropped_total": self._journal.dropped,
            "connections_down": sum(not link.up for link in self._links),
        } | {f'clusters{{decision="{name}"}}': decisions[code] for code, name in enumerate(DECISION_NAMES)}

    def start(self) -> None:
        """Returns with every link up and the nodes' rules at the broker."""
        deadline = time.monotonic() + START_SECONDS
        while not self.stopping and not all(link.up and link.flushed for link in self._links):
            down = [link for link in self._links if not link.up]
            if down and time.monotonic() > deadline:
                raise MotefuseError(
                    f"Cannot connect to the broker at {self._address}: {down[0].fault.rstrip('.')}. "
                    "Check that it is running, and that the URL has its host, port and scheme."
                )
            self.listen(_MEND_SECONDS)
        if not self.stopping:
            served = topics.decision(self._clusters[0] if len(self._clusters) == 1 else "+")
            _log.info("Head %s is connected to %s. Decisions are on %s.", self._name, self._address, served)

    def listen(self, seconds: float) -> bool:
        if (now := time.monotonic()) >= self._tend_at:
            self._tend()
            seconds -= time.monotonic() - now
        more = exchange(self._links, max(0.0, min(seconds, self._tend_at - now)), self._wake)
        return more or self._has_limits or not all(link.up and link.flushed for link in self._links)

    def distrust_inputs(self) -> None:
        _log.warning("The head was stalled, so its inputs are unknown until they report again.")
        # A new connection is the one sure way to be rid of all that was waiting on the old.
        self._input_link.drop("the head was stalled")
        self._head.lose_inputs()
        self._tend_at = 0.0

    def tick(self) -> Outcome:
        outcome, verdicts = self._head.tick()
        if verdicts:
            self._publish(verdicts)
        return outcome

    def stop(self) -> None:
        """Safe in a signal handler."""
        self.stopping = True
        with suppress(OSError):
            self._waker.send(b"\0")

    def close(self) -> None:
        """A clean disconnect cancels the wills, so this says what they would have said."""
        self.stopping = True
        try:
            notify(b"STOPPING=1")
            everyone = range(len(self._clusters))
            self._publish([self._head.parting_verdict(cluster) for cluster in everyone], parting=True)
            self._journal.save(everyone)
            self._input_link.publish(topics.head_status(self._name), OFFLINE)
            deadline = time.monotonic() + _FLUSH_SECONDS
            while (
                busy := [link for link in self._links if not link.flushed]
            ) and time.monotonic() < deadline:
                exchange(busy, _MEND_SECONDS, self._wake)
            self._confirm()
        finally:
            for link in self._links:
                link.close()
            self._wake.close()
            self._waker.close()

    def _confirm(self) -> None:
        self._journal.confirm(lambda cluster: (link := self._decision_links[cluster]).up and link.flushed)

    def _tend(self) -> None:
        notify(b"WATCHDOG=1")
        self._confirm()
        if time.monotonic() >= self._save_at:
            self._save_at = time.monotonic() + _SAVE_SECONDS
            self._journal.save(range(len(self._clusters)))
        # Connecting can block for seconds, so the links come back one at a time, in order.
        down = [link for link in self._links if not link.up]
        for link in self._links:
            if link.up or link is down[0]:
                link.tend()
        self._tend_at = time.monotonic() + (_MEND_SECONDS if down else _TEND_SECONDS)

    def _link_with_will(self, cluster: int) -> Link:
        topic = topics.decision(self._clusters[cluster])
        return Link(
            self._address,
            f"{topic} {self._name}",
            on_up=lambda: self._repeat([cluster]),
            will=lambda: (topic, self._writer.write(self._head.parting_verdict(cluster), None)),
        )

    def _link_with_expiry(self) -> Link:
        return Link(
            self._address,
            f"decisions {self._identity}",
            on_up=lambda: self._repeat(range(len(self._clusters))),
            # Brokers count expiry in whole seconds of their own clock, so it can come a second early.
            expiry_seconds=min(math.ceil(self._writer.life_seconds) + 1, (1 << 32) - 1),
        )

    def _repeat(self, clusters: Sequence[int]) -> None:
        self._tend_at = 0.0
        for cluster, payload in self._journal.undelivered():
            if cluster in clusters:
                # Not retained: a subscriber that comes now must not take an old decision for the present one.
                self._decision_links[cluster].publish(
                    topics.decision(self._clusters[cluster]), payload, retain=False
                )
        self._publish([self._head.verdict(cluster) for cluster in clusters])

    def _greet(self) -> None:
        """Subscribes first, because nodes answer their rules with a report."""
        self._input_link.subscribe(self._inbox.filters)
        for node, rules in self._head.node_rules.items():
            payload = msgspec.json.encode(rules)
            for cluster in self._clusters:
                self._input_link.publish(topics.rules(cluster, node), payload)
        self._input_link.publish(topics.head_status(self._name), ONLINE)

    def _take(self, topic: str, payload: bytes, retained: bool) -> None:
        if (verdict := self._inbox.take(topic, payload, retained)) and not self.stopping:
            self._publish([verdict])

    def _publish(self, verdicts: Sequence[Verdict], parting: bool = False) -> None:
        for verdict, payload in zip(verdicts, self._journal.record(verdicts, parting), strict=True):
            self._decision_links[verdict.cluster].publish(
                topics.decision(self._clusters[verdict.cluster]), payload
            )
