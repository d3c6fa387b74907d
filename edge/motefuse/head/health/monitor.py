"""Each cluster's warnings. They are stored, so a restart of the head neither ends nor repeats one."""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import msgspec

from motefuse.head.clock import Clock
from motefuse.head.detection.cluster import Cluster
from motefuse.head.detection.cluster_group import ClusterGroup
from motefuse.head.health import checks
from motefuse.head.health.checks import FINE, NodeHealth
from motefuse.head.requests import NodeWarning
from motefuse.head.storage.state_db import StateDb, StoredWarning, Warnings
from motefuse.site.channel import TOPIC_NAME
from motefuse_node.config import OFFLINE

MOST_SHOWN = 50  # warnings of one cluster
MOST_STRANGERS = 8  # of one cluster, with those that are only remembered
_REMEMBERED_SECONDS = 86_400  # a warning that comes back sooner is not notified again
_ROUTINE_SECONDS = 60  # between looks at a cluster of which there is no news
_REPORT_SECONDS = 5  # for the report that follows a status, and shows whether its node has restarted

_Finding = tuple[str, str, str | None]  # a kind, a node, and what the check gave

_log = logging.getLogger(__name__)
_decode_health = msgspec.json.Decoder(NodeHealth).decode
_NOTHING_SAID = NodeHealth()


@dataclass(slots=True)
class _Node:
    health: NodeHealth | None = None
    boots: tuple[int, ...] = ()  # that its recent reports had, at the last look
    restarts: tuple[float, ...] = ()  # when each recent one was noticed
    silent_since: float | None = None
    is_online: bool = False  # its status has come, and no last will since


class HealthMonitor:
    def __init__(self, state: StateDb, clusters: ClusterGroup, silent_seconds: float, clock: Clock) -> None:
        """A node is dead once its channels have been unknown for `silent_seconds`."""
        self._state, self._clusters, self._clock = state, clusters, clock
        self._silent_seconds, self._started = silent_seconds, clock.monotonic()
        self._stored = {cluster: state.warnings.get(cluster.name) or Warnings() for cluster in clusters}
        self._nodes = {
            cluster: {node: _Node(boots=_boots(cluster, node)) for node in cluster.history.state.streams}
            for cluster in clusters
        }
        # Until when each is taken to be there. A last will ends one that has a status.
        self._strangers: dict[Cluster, dict[str, float]] = {}
        self._due = {one: self._started + _ROUTINE_SECONDS * one.slot / len(clusters) for one in clusters}
        self._heard: set[Cluster] = set()
        self._untold = {cluster for cluster, stored in self._stored.items() if stored.known}

    def of(self, cluster: Cluster) -> list[NodeWarning]:
        return _shown(one for one in self._stored[cluster].known if one.ended is None)

    def counts(self) -> Counter[str]:
        """The warnings in force, by kind. Any thread may ask."""
        every = (one for stored in self._stored.values() for one in stored.known)
        return Counter(one.kind for one in every if one.ended is None)

    def take_status(self, cluster: Cluster, node: str, payload: bytes) -> None:
        if payload in (OFFLINE, b""):
            self._strangers.get(cluster, {}).pop(node, None)
            if node in self._nodes[cluster]:
                self._nodes[cluster][node].is_online = False
        else:
            try:
                health = _decode_health(payload)
            except (ValueError, RecursionError):
                return
            if _is_known(cluster, node):
                own = self._nodes[cluster].setdefault(node, _Node())
                own.health, own.is_online = health, True
            else:
                self.take_stranger(cluster, node, math.inf)
        self._heard.add(cluster)

    def take_stranger(self, cluster: Cluster, node: str, seconds: float = _REMEMBERED_SECONDS) -> None:
        """Note a message from a node that the cluster does not have."""
        present = self._strangers.setdefault(cluster, {})
        listed = {one.node for one in self._stored[cluster].known if one.kind == "stranger"}.union(present)
        if TOPIC_NAME.fullmatch(node) and (node in listed or len(listed) < MOST_STRANGERS):
            present[node] = max(present.get(node, 0), self._clock.monotonic() + seconds)
            self._heard.add(cluster)

    def update(self, changed: set[Cluster]) -> set[Cluster]:
        """Call this once a second, with the clusters that have news. Returns those whose warnings changed."""
        now, (heard, self._heard) = self._clock.monotonic(), (self._heard, set[Cluster]())
        looked_at = changed.union(heard, (cluster for cluster, due in self._due.items() if due <= now))
        with self._state.one_write():
            different = {cluster for cluster in looked_at if self._look_at(cluster, now)}
        for cluster in heard:
            self._due[cluster] = min(self._due[cluster], now + _REPORT_SECONDS)
        return different

    def take_untold(self) -> dict[Cluster, list[NodeWarning]]:
        """The warnings that need a notice. Queue it inside the same `one_write`, so a crash loses none."""
        untold, self._untold, taken = sorted(self._untold, key=lambda one: one.slot), set(), {}
        for cluster in untold:
            if new := [one for one in self._stored[cluster].known if not one.told]:
                taken[cluster] = _shown(new)
                for one in new:
                    one.told = True
                self._state.save_warnings(cluster.name, self._stored[cluster])
        return taken

    def _look_at(self, cluster: Cluster, now: float) -> bool:
        stored, wall_now = self._stored[cluster], self._clock.time()
        self._due[cluster] = now + _ROUTINE_SECONDS
        shown_before, lasting_before = self.of(cluster), _lasting(stored)
        found = {(kind, node): text for kind, node, text in self._findings(cluster, now) if text != FINE}
        known = []
        for one in stored.known:
            text = found.pop((one.kind, one.node), FINE)
            if text:
                one.text, one.ended = text, None
            elif text == FINE and one.ended is None:
                one.ended = wall_now
            if one.ended is None or (one.told and abs(wall_now - one.ended) < _REMEMBERED_SECONDS):
                known.append(one)
        for (kind, node), text in found.items():
            if text:
                _log.warning("Cluster %s: %s", cluster.name, text)
                known.append(StoredWarning(kind, node, text))
                self._untold.add(cluster)
        stored.known = known
        if _lasting(stored) != lasting_before:
            self._state.save_warnings(cluster.name, stored)
        return self.of(cluster) != shown_before

    def _findings(self, cluster: Cluster, now: float) -> Iterator[_Finding]:
        site, paused, missing = cluster.running.site, cluster.paused(), set(cluster.running.missing())
        watched: dict[str, list[str]] = {}
        for name, channel in site.measured_channels().items():
            watched.setdefault(channel.node, [])
            if name not in paused:
                watched[channel.node].append(name)
        only_outputs = {name: list[str]() for name in site.output_nodes() if name not in watched}
        for name, channels in (watched | only_outputs).items():
            node = self._nodes[cluster].setdefault(name, _Node())
            yield from self._from_status(cluster, name, node.health, channels)
            yield "restarts", name, self._restarts(cluster, name, node, now)
            if name in only_outputs:
                yield "dead", name, self._dead_outputs(name, node, now)
            elif channels and missing.issuperset(channels):
                yield "dead", name, self._dead(cluster, name, node, channels, now)
            else:
                node.silent_since = None
                yield "dead", name, FINE if channels else None
        yield from self._from_radios(cluster)
        yield from self._from_strangers(cluster, now)

    def _from_radios(self, cluster: Cluster) -> Iterator[_Finding]:
        if network := cluster.running.site.lorawan:
            for name, modem in cluster.running.site.modems().items():
                radio, planned = self._state.radio(cluster.name, name), network.spreading_factor_of(modem)
                yield (
                    "airtime",
                    name,
                    checks.airtime(name, radio.airtime_seconds, network.airtime_seconds_a_day),
                )
                yield "spreading_factor", name, checks.spreading_factor(name, radio.spreading_factor, planned)

    def _from_status(
        self, cluster: Cluster, name: str, health: NodeHealth | None, channels: list[str]
    ) -> Iterator[_Finding]:
        if health is None:
            yield from (
                (kind, name, None) for kind in ("battery", "signal", "firmware", "safe_mode", "sensor")
            )
            return
        # A battery that has run down looks like a smaller one, so the highest level so far is kept.
        levels, settings = self._stored[cluster].low_volts, cluster.running.site.nodes.get(name)
        if (usual := checks.usual_low_volts(health.battery_volts)) > levels.get(name, 0):
            levels[name] = usual
        given = settings.low_battery_volts if settings else None
        yield "battery", name, checks.battery(name, health, levels.get(name, 0) if given is None else given)
        yield "signal", name, checks.signal(name, health, bool(settings and settings.lorawan))
        yield "firmware", name, checks.firmware(name, health)
        yield "safe_mode", name, checks.safe_mode(name, health)
        yield "sensor", name, checks.sensor(name, health, channels)

    def _restarts(self, cluster: Cluster, name: str, node: _Node, now: float) -> str | None:
        """Each boot has its own number in its reports. A status would not do, as one boot sends many."""
        health, boots = node.health or _NOTHING_SAID, _boots(cluster, name)
        new = len(set(boots).difference(node.boots or boots[:1]))
        node.boots = boots
        if health.reset in ("flash", "update"):
            node.restarts = ()
        elif health.reset != "deepsleep":
            node.restarts += (now,) * new
        node.restarts = tuple(when for when in node.restarts if now - when < checks.RESTARTS_SECONDS)
        return checks.restarts(name, health, len(node.restarts), now - self._started)

    def _dead(self, cluster: Cluster, name: str, node: _Node, channels: list[str], now: float) -> str | None:
        """For a node whose channels are all unknown."""
        site, health = cluster.running.site, node.health or _NOTHING_SAID
        is_explained = health.safe_mode or health.faults or name in cluster.on_other_rules
        if (is_explained and name not in cluster.gone) or cluster.has_twin(name):
            node.silent_since = None
            return FINE
        if node.silent_since is None:
            node.silent_since = now
        # A node may say nothing for its whole heartbeat after the head connects, unless its will has come.
        unheard_ticks = 0
        if name not in cluster.gone:
            unheard_ticks = max(
                site.report_timeout_ticks(site.channels[channels[0]]),
                min(site.reading_timeout_ticks(site.channels[one]) for one in channels),
            )
        left_seconds = self._silent_seconds + max(
            node.silent_since - now, (unheard_ticks - self._clusters.connected_ticks) * site.period_seconds
        )
        if left_seconds > 0:
            self._due[cluster] = min(self._due[cluster], now + left_seconds)
            return None
        if cluster.running.is_blind():
            return None  # the cluster is `unknown`, which has a notice of its own
        is_on_lorawan = name in site.modems()
        is_own = is_on_lorawan or name in cluster.history.state.streams or bool(node.health)
        return checks.dead(name, self._silent_seconds, is_own, is_on_lorawan)

    def _dead_outputs(self, name: str, node: _Node, now: float) -> str | None:
        """A node with no channel sends no reports, so only its status shows that it is there."""
        if node.is_online:
            node.silent_since = None
            return FINE
        if node.silent_since is None:
            node.silent_since = now
        if now - node.silent_since < self._silent_seconds:
            return None
        return checks.dead_outputs(name, self._silent_seconds)

    def _from_strangers(self, cluster: Cluster, now: float) -> Iterator[_Finding]:
        if now - self._started < _ROUTINE_SECONDS:  # their retained statuses may be yet to come
            yield from ((one.kind, one.node, None) for one in self.of(cluster) if one.kind == "stranger")
        present = self._strangers.get(cluster, {})
        for node, until in list(present.items()):
            if until < now or _is_known(cluster, node):
                del present[node]
            else:
                yield "stranger", node, checks.stranger(cluster.name, node)


def _is_known(cluster: Cluster, node: str) -> bool:
    return any(node in one.batch.timeouts or node in one.site.output_nodes() for one in cluster.detectors)


def _boots(cluster: Cluster, node: str) -> tuple[int, ...]:
    return tuple(stream.boot for stream in cluster.history.state.streams.get(node, ()))


def _shown(warnings: Iterable[StoredWarning]) -> list[NodeWarning]:
    ordered = sorted(warnings, key=lambda one: (checks.KINDS.index(one.kind), one.node))
    return [NodeWarning(one.kind, one.node, one.text) for one in ordered[:MOST_SHOWN]]


def _lasting(stored: Warnings) -> object:
    """What is worth a write to the disk. A figure in a text is not."""
    return [(one.kind, one.node, one.ended) for one in stored.known], dict(stored.low_volts)
