"""The MQTT event loop for all clusters with the same tick period.

Messages and ticks go to the head's parts. The parts return events, which go to the dispatcher.
The daemon has no socket and no clock of its own, so a whole head can run in a test, in virtual time.
"""

import logging
import math
from collections.abc import Sequence

from motefuse.codes import CLEAR
from motefuse.engine import Outcome
from motefuse.errors import MotefuseError
from motefuse.head.announcements import Announcer
from motefuse.head.decisions.payload import needs_refresh
from motefuse.head.decisions.publisher import MOST_WILLS, Publisher
from motefuse.head.detection.cluster import Cluster
from motefuse.head.dispatch import Dispatcher
from motefuse.head.events import (
    Decided,
    Event,
)
from motefuse.head.integrations import systemd
from motefuse.head.lorawan.connections import ServerConnections
from motefuse.head.name_claim import NameClaim
from motefuse.head.parts import Parts
from motefuse.head.refresh import RefreshSchedule
from motefuse.head.storage.state_db import ROUTINE_SAVE_SECONDS
from motefuse.mqtt import topics
from motefuse.mqtt.interface import (
    Broker,
    Connected,
    Connection,
    ConnectionEvent,
    Disconnected,
    Forbidden,
    Message,
)
from motefuse.mqtt.retained import RetainedReader
from motefuse_node.config import OFFLINE, ONLINE

START_SECONDS = 5.0  # for a broker that is starting at the same time
_FLUSH_SECONDS = 3.0
_UPKEEP_SECONDS = 1.0
_RECONNECT_SECONDS = 0.05  # between rounds of upkeep while a connection is down
_STUCK_SECONDS = 30
_DRAIN_SECONDS = 5.0  # to read what waited during a stall
_RIVAL_EXIT_SECONDS = 3.0  # for a head that has lost its claim to go

_log = logging.getLogger(__name__)


class Daemon:
    def __init__(self, parts: Parts, broker: Broker, claim: NameClaim | None = None) -> None:
        """One of a head's daemons serves its `claim`, which is on the same `broker`."""
        name, clusters = parts.resources.name, parts.clusters
        self.parts, self.clock, self.period_seconds = parts, parts.resources.clock, clusters.period_seconds
        self.stopping = False
        self._broker, self._claim = broker, claim
        self._publisher = Publisher(broker, clusters, name, self.clock)
        self._presence_topic = topics.head_status(name)
        self._inputs = broker.connect(
            " ".join(["inputs", name, *sorted(clusters.by_name)]), lambda: (self._presence_topic, OFFLINE)
        )
        self.connections = [*self._publisher.connections, self._inputs]
        self._retained: RetainedReader | None = None  # while there is one, no other connection is made
        if parts.predecessors.unchecked:
            reading = broker.connect(" ".join(["retained", name, *sorted(clusters.by_name)]))
            self._retained = RetainedReader(
                reading, [*parts.predecessors.filters()], topics.name_claims(name)
            )
        self.servers = ServerConnections(
            parts.lorawan, broker, " ".join(["lorawan", name, *sorted(clusters.by_name)]), self.clock
        )
        self.announcer = Announcer(parts, self._inputs)
        self._dispatcher = Dispatcher(parts, self._publisher, self.announcer, self._inputs)
        self._refreshes = RefreshSchedule(clusters, self.clock)
        self._upkeep_at = self._last_upkeep = -math.inf
        self._save_at = self.clock.monotonic() + ROUTINE_SAVE_SECONDS
        self._echo_by = self._reassert_at = math.inf

    @property
    def grace_seconds(self) -> float:
        """The shortest grace of its bundles."""
        return self._dispatcher.grace_seconds

    @property
    def reports(self) -> int:
        """How many have arrived."""
        return self.parts.router.reports

    def is_healthy(self) -> bool:
        """Whether it is connected, its loop runs and its decisions are taken. Any thread may ask."""
        running = self.clock.monotonic() - self._last_upkeep < _STUCK_SECONDS
        return running and all(one.up for one in self.connections) and not self._publisher.refused

    def start(self) -> None:
        """Return once every connection is up and the broker has the nodes' rules."""
        deadline = self.clock.monotonic() + START_SECONDS
        while not self.stopping and not all(one.up and one.flushed for one in self.connections):
            down = [connection for connection in self._wanted_connections() if not connection.up]
            if down and self.clock.monotonic() > deadline:
                raise MotefuseError(down[0].explain_failure())
            self.listen(_RECONNECT_SECONDS)
        # A network server on another broker is not waited for.
        while not (self.stopping or self.servers.is_listening(False) or self.clock.monotonic() > deadline):
            self._upkeep_at = -math.inf
            self.listen(_RECONNECT_SECONDS)
        if not self.stopping:
            names = list(self.parts.clusters.by_name)
            _log.info(
                "Head %s is connected to %s. Decisions are on %s.",
                self.parts.resources.name,
                self._broker,
                topics.decision(names[0] if len(names) == 1 else "+"),
            )

    def listen(self, seconds: float) -> bool:
        """Serve the broker, waiting at most this long for it. Call this at least once a second.

        Returns whether to call again at once. Otherwise no message can matter before the next tick.
        """
        if (now := self.clock.monotonic()) >= self._upkeep_at:
            self._upkeep()
            seconds -= self.clock.monotonic() - now
        self.announcer.values.publish_due(now)
        more = self._broker.exchange(max(0.0, min(seconds, self._upkeep_at - now)))
        self.parts.values.start_messages(more)
        if self._claim:
            for name in self._claim.take_events():
                self._take_rival(name)
        if self._retained and self._retained.advance():
            self.parts.predecessors.take_retained(self._retained.payloads)
            for cluster in self.parts.clusters:
                self.parts.lorawan.follow(cluster)  # its nodes may have the rules of a lost bundle
            self._retained, self._upkeep_at = None, -math.inf
        self._take_connection_events()
        if self.servers.listeners:
            self._take_uplinks()
        return (
            more
            or self._dispatcher.has_limits
            or now < self._dispatcher.requests_until
            or any(one.busy for one in self.connections)
        )

    def tick(self) -> Outcome:
        parts = self.parts
        outcome, verdicts = parts.clusters.tick(self._inputs.up)
        self._dispatcher.dispatch([*parts.collector.tick(), *(Decided(*each) for each in verdicts)])
        parts.writer.tick()
        self._dispatcher.dispatch([*parts.router.after_tick(), *parts.lorawan.tick(self._inputs.up)])
        self._dispatcher.dispatch([*parts.pauser.tick(), *parts.acceptor.tick(), *parts.rollout.tick()])
        return outcome

    def refresh(self) -> None:
        """Publish again what would soon expire. Call this about once a second, while no tick is overdue."""
        self._dispatcher.dispatch(self.parts.router.expire_lower_decisions())
        due = self._refreshes.take_due()
        self._dispatcher.dispatch(
            [Decided(one, one.running.verdict()) for one in due if needs_refresh(one.running.site)]
        )
        self.announcer.refresh(due)
        if refused := [cluster for cluster in due if cluster in self._publisher.refused]:
            self._dispatcher.publish_again(refused)

    def recover_from_stall(self) -> None:
        """Call this after a stall of the process, and then `tick`.

        The messages that waited are of an unknown age. They can raise an alarm, but give no `clear`.
        """
        _log.warning("The head was stalled, so its inputs are unknown until they report again.")
        # The broker's acknowledgement of this message comes after everything that was waiting.
        self.announcer.presence(ONLINE)
        deadline = self.clock.monotonic() + _DRAIN_SECONDS
        self._broker.exchange(0)
        while not self._inputs.flushed and self.clock.monotonic() < deadline:
            self._broker.exchange(_RECONNECT_SECONDS)
        if not self._inputs.flushed:
            self._inputs.drop("the head was stalled")
        waiting = self._inputs.take_events()
        self.parts.values.start_messages(False)
        self._take_events(self._inputs, [event for event in waiting if not isinstance(event, Disconnected)])
        self._take_uplinks()
        self.servers.drop("the head was stalled")  # more may be waiting on the way
        _, verdicts = self.parts.clusters.tick(False)
        self._dispatcher.dispatch(
            [Decided(cluster, one) for cluster, one in verdicts if one.decision != CLEAR]
        )
        self.parts.writer.tick()
        self._lose_inputs()
        self._take_connected(self._inputs)

    def stop(self) -> None:
        """Make the loop end. This is safe in a signal handler."""
        self.stopping, self._dispatcher.takes_requests = True, False
        self._broker.interrupt()

    def close(self, parting: bool = True) -> None:
        """A clean disconnect cancels the wills, so this first publishes what they would have said.

        A head that leaves its clusters to another says nothing, and so is closed with `parting` false.
        """
        self.stopping, self._dispatcher.takes_requests = True, False
        parts = self.parts
        try:
            systemd.notify(b"STOPPING=1")
            if parting:
                last = [Decided(cluster, cluster.running.parting_verdict()) for cluster in parts.clusters]
                self._publisher.publish_together(parts.outbox.record(last, parting=True))
                self.announcer.presence(OFFLINE)
            parts.outbox.save(parts.clusters)
            parts.writer.close()
            # A connection that comes up only now has been given nothing, so it proves no delivery.
            for connection in self.connections:
                if not connection.up:
                    connection.close()
            deadline = self.clock.monotonic() + _FLUSH_SECONDS
            while not all(one.flushed for one in self.connections) and self.clock.monotonic() < deadline:
                self._broker.exchange(_RECONNECT_SECONDS)
            for connection in self._publisher.connections:
                self._take_events(
                    connection, [one for one in connection.take_events() if isinstance(one, Forbidden)]
                )
            parts.outbox.remove_delivered(self._has_delivered)
        finally:
            self._broker.close()

    def _upkeep(self) -> None:
        parts = self.parts
        now = self._last_upkeep = self.clock.monotonic()
        systemd.notify(b"WATCHDOG=1")
        parts.outbox.remove_delivered(self._has_delivered)
        parts.writer.flush_if_due()
        parts.backups.upkeep()
        parts.charts.summariser.advance()
        self._dispatcher.dispatch(parts.notices.send_due())
        if not self._retained:
            self.servers.upkeep(self._inputs.up)
        changed = self._dispatcher.take_changed() | parts.clusters.take_changed()
        changed |= parts.problems.take_changed() | parts.outputs.take_changed() | parts.lorawan.take_changed()
        changed |= parts.health.update(changed)
        with self._inputs.one_send():
            self.announcer.statuses(sorted(changed, key=lambda cluster: cluster.slot))
        if now >= self._echo_by and self._inputs.up:
            self._echo_by = math.inf
            self._check_echoes()
        if now >= self._reassert_at:
            self._reassert_at = math.inf
            self.announcer.everything()
            self._dispatcher.publish_again(list(parts.clusters))
        if now >= self._save_at:
            self._save_at = now + ROUTINE_SAVE_SECONDS
            parts.outbox.save(parts.clusters)
        # Connecting can block for seconds, so the connections come back one at a time, in order.
        down = [connection for connection in self._wanted_connections() if not connection.up]
        for connection in self._wanted_connections():
            if connection.up or connection is down[0]:
                connection.maintain()
        if self._claim and (self._claim.connection.up or self._inputs.up):
            self._claim.connection.maintain()
        self._upkeep_at = self.clock.monotonic() + (_RECONNECT_SECONDS if down else _UPKEEP_SECONDS)

    def _wanted_connections(self) -> list[Connection]:
        return [self._retained.connection] if self._retained else self.connections

    def _has_delivered(self, cluster: Cluster) -> bool:
        return self._publisher.has_delivered(cluster, cluster.name not in self.parts.router.unechoed)

    def _take_rival(self, name: str) -> None:
        """The other head may have published before it lost, so this one then says everything again."""
        self._reassert_at = min(self._reassert_at, self.clock.monotonic() + _RIVAL_EXIT_SECONDS)
        if cluster := self.parts.clusters.by_name.get(name):
            self.parts.problems.add_rival(cluster, self.parts.resources.name)

    def _check_echoes(self) -> None:
        """Brokers accept a subscription that their access list forbids, and then send nothing on it."""
        if unechoed := self.parts.router.unechoed:
            _log.error(
                "The broker has not sent %s back, so it may forbid this user that cluster's topics. "
                "Check its access list, or provision again with --cluster %s.",
                topics.decision(min(unechoed)),
                min(unechoed),
            )

    def _lose_inputs(self) -> None:
        self.parts.router.lose_inputs()
        self.parts.lorawan.forget_reports()

    def _take_uplinks(self) -> None:
        if events := self.servers.take_events():
            self._dispatcher.dispatch(events)
        self.servers.send_downlinks()

    def _take_connection_events(self) -> None:
        for connection in self.connections:
            self._take_events(connection, connection.take_events())

    def _take_events(self, connection: Connection, happened: Sequence[ConnectionEvent]) -> None:
        events: list[Event] = []
        for event in happened:
            if isinstance(event, Message):
                events += self._take_message(event)
            elif isinstance(event, Connected):
                self._take_connected(connection)
            elif isinstance(event, Disconnected):
                self._upkeep_at = -math.inf
                if connection is self._inputs:
                    self._lose_inputs()
            else:
                self.parts.problems.add_refusal(event)
                if connection is not self._inputs:
                    self._publisher.take_refusal(event.topic)
        if events:
            self._dispatcher.dispatch(events)

    def _take_message(self, message: Message) -> list[Event]:
        home_assistant = self.parts.resources.home_assistant
        if home_assistant and message == (home_assistant.birth_topic, ONLINE, False):
            self.announcer.discovery(self.parts.clusters)
        if message.topic == self._presence_topic:
            # This is the will or the parting word of another head with this name.
            if message.payload == OFFLINE and not (message.retained or self.stopping):
                self.announcer.presence(ONLINE)
            return []
        return self.parts.router.take(*message)

    def _take_connected(self, connection: Connection) -> None:
        self._upkeep_at = -math.inf
        if connection is self._inputs:
            home_assistant = self.parts.resources.home_assistant
            # It subscribes first, because nodes answer their rules with a report.
            births = [home_assistant.birth_topic] if home_assistant else []
            self.parts.problems.forget_refusals()
            connection.subscribe([*self.parts.router.filters, self._presence_topic, *births])
            self.announcer.everything()
            self._echo_by = self.clock.monotonic() + START_SECONDS
            return
        if self._publisher.needs_expiry and not connection.has_mqtt5:
            raise MotefuseError(
                f"The broker at {self._broker} does not speak MQTT 5, which a head needs for more than "
                f"{MOST_WILLS} clusters. Upgrade it, or split the clusters between heads."
            )
        self._dispatcher.publish_again(self._publisher.connections[connection])
