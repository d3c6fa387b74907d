"""Commanding the nodes' sirens and valves, and knowing what each is doing.

The head commands every node whose status lists outputs, even one that the bundle does not know, so that no
push can leave a siren deaf. `motefuse_node.outputs.control` describes the exchange.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from motefuse.codes import ALARM, DECISION_NAMES, UNKNOWN
from motefuse.head.clock import Clock
from motefuse.head.decisions.alarm_history import AlarmHistory
from motefuse.head.decisions.outbox import Outbox
from motefuse.head.detection.cluster import Cluster
from motefuse.head.requests import OutputStatus
from motefuse.site.channel import TOPIC_NAME
from motefuse.site.outputs import MOST_OUTPUTS, OutputKind
from motefuse_node import outputs as firmware

_Name = Annotated[str, Meta(pattern=rf"^{TOPIC_NAME.pattern}\Z")]
_State = tuple[OutputKind, Literal["on", "off", "silenced"]]


class Command(Struct, frozen=True):
    token: str  # from the node's last status. A node answers any other with a new status
    decision: str  # or `paused`, for an `unknown` that only a pause causes
    unacknowledged: bool  # the latest alarm is
    silence: list[str]  # the reasons for which a siren no longer sounds
    paused: list[str]  # the node's channels whose limits turn nothing on


class _Outputs(Struct, frozen=True):
    token: Annotated[str, Meta(max_length=32)]
    reasons: list[str]
    states: Annotated[dict[_Name, _State], Meta(max_length=MOST_OUTPUTS)]


class _NodeStatus(Struct):
    outputs: _Outputs


_decode_status = msgspec.json.Decoder(_NodeStatus).decode


@dataclass
class _OutputNode:
    said: _Outputs
    heard_at: float | None  # on the monotonic clock; None unless it is known to be alive
    sent: Command | None = None  # since its last status
    acknowledged: bool = False  # an operator has acknowledged what it said


class OutputControl:
    def __init__(self, outbox: Outbox, alarms: AlarmHistory, clock: Clock) -> None:
        self.nodes: dict[Cluster, dict[str, _OutputNode]] = {}  # only of the clusters that have any
        self._outbox, self._alarms, self._clock = outbox, alarms, clock
        self._changed: set[Cluster] = set()

    def take_status(self, cluster: Cluster, node: str, payload: bytes, retained: bool) -> None:
        """Take any status of a node, or its last will. One that is retained may be of any age."""
        if b'"outputs"' not in payload:
            self._lose(cluster, node)
            return
        try:
            said = _decode_status(payload).outputs
        except (ValueError, RecursionError):
            self._lose(cluster, node)
            return
        nodes = self.nodes.setdefault(cluster, {})
        if node in nodes or (len(nodes) < MOST_OUTPUTS and TOPIC_NAME.fullmatch(node)):
            nodes[node] = _OutputNode(said, None if retained else self._clock.monotonic())
            self._changed.add(cluster)

    def acknowledge(self, cluster: Cluster) -> None:
        """This also silences a siren whose reason is no alarm of the head's."""
        for one in self.nodes.get(cluster, {}).values():
            one.acknowledged = True

    def is_sounding(self, cluster: Cluster) -> bool:
        """Whether a siren sounds that no operator has acknowledged."""
        return any(
            one.heard_at is not None and not one.acknowledged and ("siren", "on") in one.said.states.values()
            for one in self.nodes.get(cluster, {}).values()
        )

    def take_commands(self, cluster: Cluster) -> list[tuple[str, Command]]:
        """The command for each node that has sent a status since its last one, or for which there is news."""
        due = []
        for node, one in self.nodes.get(cluster, {}).items():
            if (command := self._command(cluster, node, one)) != one.sent:
                one.sent = command
                due.append((node, command))
        return due

    def take_changed(self) -> set[Cluster]:
        """The clusters whose outputs may have changed, or fallen silent, since the last call."""
        oldest = self._clock.monotonic() - firmware.SILENT_MS / 1000
        for cluster, nodes in self.nodes.items():
            for one in nodes.values():
                if one.heard_at is not None and one.heard_at < oldest:
                    one.heard_at = None
                    self._changed.add(cluster)
        changed, self._changed = self._changed, set()
        return changed

    def statuses(self, cluster: Cluster) -> dict[str, OutputStatus]:
        """The outputs of the bundle, and any others that a living node has."""
        wanted = cluster.running.site.outputs
        found = {name: OutputStatus(one.node, one.kind, "unknown") for name, one in wanted.items()}
        for node, one in self.nodes.get(cluster, {}).items():
            for name, (kind, state) in one.said.states.items() if one.heard_at is not None else ():
                is_taken = name in found and found[name].node != node
                found[f"{node}.{name}" if is_taken else name] = OutputStatus(node, kind, state)
        return found

    def _lose(self, cluster: Cluster, node: str) -> None:
        if self.nodes.get(cluster, {}).pop(node, None):
            self._changed.add(cluster)

    def _command(self, cluster: Cluster, node: str, one: _OutputNode) -> Command:
        decision, alarm = self._outbox.decision(cluster), self._alarms.latest(cluster)
        silence = list(one.said.reasons) if one.acknowledged else []
        if alarm and not alarm.unacknowledged:
            silence.append(firmware.ALARM)
            if decision == ALARM:
                silence += [firmware.LIMIT + name for name in (*alarm.because, *alarm.former)]
        channels, pauses = cluster.running.site.channels, set(cluster.paused())
        paused = [name for name, each in channels.items() if {name, *each.sum} & pauses] if pauses else []
        is_paused = paused and decision == UNKNOWN and set(cluster.running.missing()) <= set(paused)
        return Command(
            token="" if one.heard_at is None else one.said.token,
            decision="paused" if is_paused and not cluster.problem else DECISION_NAMES[decision],
            unacknowledged=bool(alarm and alarm.unacknowledged),
            silence=silence,
            paused=[name for name in paused if channels[name].node == node],
        )
