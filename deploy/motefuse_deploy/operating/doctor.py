"""The checks of the `doctor` command. Each failed check says how to fix the fault."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from motefuse.errors import MotefuseError
from motefuse.mqtt import topics
from motefuse.mqtt.address import Address
from motefuse.site.schema import Site
from motefuse_deploy.operating.check_permissions import ACCESS_LIST, Finding, permissions
from motefuse_deploy.operating.cluster_state import ClusterState, NodeStatus, ask_heads
from motefuse_deploy.operating.connection import Connection
from motefuse_deploy.operating.watcher import Watcher
from motefuse_node.config import OFFLINE


class _Expected(NamedTuple):
    """What a bundle says that the network should be."""

    id: str
    site: Site
    rule_ids: dict[str, int]


def _check_bundle(path: Path) -> _Expected:
    from motefuse.bundle import Bundle
    from motefuse.rules import node_rules

    bundle = Bundle.load(path)
    bundle.check()
    by_node = node_rules(bundle.network.site, bundle.network.rules)
    return _Expected(bundle.id, bundle.network.site, {node: rules.id for node, rules in by_node.items()})


def examine(address: Address, clusters: Sequence[str], path: Path | None) -> Iterator[Finding]:
    """Run every check, and yield the findings as they come. `path` is the bundle that should be running."""
    bundle = None
    if path:
        try:
            bundle = _check_bundle(path)
            yield Finding(True, f"Bundle {bundle.id} gives the same results here as where it was trained.")
        except MotefuseError as error:
            yield Finding(False, str(error))
    forbidden: list[str] = []
    connection = Watcher(address, clusters, forbidden.append)
    with ExitStack() as stack:
        try:
            stack.enter_context(connection)
        except MotefuseError as error:
            yield Finding(False, str(error))
            return
        who = f"the user {address.user}" if address.user else "anyone, with no password"
        yield Finding(True, f"The broker at {address} accepts {who}.")
        connection.settle()
        yield from (
            Finding(False, f"The broker forbids this user to {action}. {ACCESS_LIST}") for action in forbidden
        )
        ask_heads(connection, clusters)
        # The probes below replace what was heard, so all the states are read first.
        for state in [ClusterState.of(connection, cluster) for cluster in clusters]:
            yield from permissions(connection, state, forbidden)
            yield from _cluster(state, bundle)
            yield from _nodes(connection, state, bundle)
            if state.status and not state.absence:
                yield from (Finding(True, one.text, is_warning=True) for one in state.status.warnings)


def _cluster(state: ClusterState, bundle: _Expected | None) -> Iterator[Finding]:
    if state.status and state.online_head:
        yield from (Finding(False, problem) for problem in state.status.broker_problems)
    if state.absence or state.published is None:
        yield Finding(
            False,
            f"No head decides {state.cluster}: {state.absence}. Start one with `motefuse run`. If one is "
            f"running, check its clock, and that it may publish to {topics.decision(state.cluster)} and this "
            "user may read it.",
        )
        return
    head, running = state.published.head, state.published.model
    yield Finding(True, f"The head {head} decides {state.cluster} with bundle {running}: {state.decision}.")
    if bundle and bundle.id != running:
        yield Finding(False, f"That is not the bundle {bundle.id}. Send it with `motefuse push`.")
    if state.status and state.status.problem:
        yield Finding(False, state.status.problem)
    for name, output in state.status.outputs.items() if state.status else ():
        if output.state == "unknown":
            yield Finding(
                False,
                f"The {output.kind} {name} may not follow an alarm, as node {output.node} says nothing of "
                "it. If that node is running, flash it again with this output in its site.",
            )
    for name, how in state.status.drift.items() if state.status else ():
        yield Finding(
            False,
            f"Channel {name!r} {how}. Check its sensor. If the sensor works, label the recent alarms "
            "and run `motefuse retrain`.",
        )


def _nodes(connection: Connection, state: ClusterState, bundle: _Expected | None) -> Iterator[Finding]:
    status = None if state.absence else state.status
    site = bundle.site if bundle else Site()
    # If the live head runs another bundle, the nodes should have that bundle's rules, so do not compare.
    current = bundle and (status is None or status.model == bundle.id)
    expected = bundle.rule_ids if bundle and current else {}
    for node in status.nodes if status else site.own_nodes():
        topic = topics.node_status(state.cluster, node)
        own, health = connection.decoded(topic, NodeStatus), status.nodes[node] if status else "ok"
        is_silent = health == "silent" or (own is None and status is None)
        is_on_lorawan = node in (status.lorawan_nodes if status else site.modems())
        # A LoRaWAN node reports under pushed rules for hours before its status names them.
        has_others = own and node in expected and own.rules != expected[node] and not is_on_lorawan
        if own and own.refused:
            yield Finding(
                False,
                f"Node {node} refused its rules ({own.refused}), and is on other rules. Flash it again.",
            )
        elif health == "two boards":
            yield Finding(
                False,
                f"Two boards report as node {node}, so its channels can alarm but are never clear. Switch "
                "one off, or flash it as another node.",
            )
        elif health == "other rules" and is_on_lorawan:
            yield Finding(
                False,
                f"Node {node} is on other rules than the bundle's. A running head sends them by downlink, "
                "which can take days. It is quicker to flash the node again with --bundle.",
            )
        elif health == "other rules" or has_others:
            yield Finding(
                False,
                f"Node {node} is on other rules than the bundle's. A running head sends them: check that "
                f"the node may read {topics.rules(state.cluster, node)}, or flash it again with --bundle.",
            )
        elif is_on_lorawan and is_silent and not (own and own.safe_mode):
            yield Finding(
                False,
                f"Node {node} is not heard. Check its power and its modem, that the network server shows its "
                f"join and its uplinks, and that the head is connected to that server.{_reasons(own)}",
            )
        elif is_silent:
            yield Finding(
                False,
                f"Node {node} is silent. "
                f"{_silence(node, own, connection.latest.get(topic), site, state.cluster)}{_reasons(own)}",
            )
        elif health == "faulty" and status and status.missing:
            yield Finding(
                False,
                f"Node {node} has a channel that is unknown, among {', '.join(status.missing)}. Check the "
                f"sensor and its valid range.{_reasons(own)}",
            )
        elif health == "paused":
            yield Finding(True, f"Node {node} is paused.")
        else:
            has_warning = status and any(one.node == node for one in status.warnings)
            yield Finding(True, f"Node {node} is {'reporting' if has_warning else 'healthy'}.")


def _reasons(own: NodeStatus | None) -> str:
    """Return what the node's drivers said when they failed, as sentences to add to a finding."""
    faults = own.faults if own else {}
    return "".join(f" Channel {name!r} failed with {reason!r}." for name, reason in sorted(faults.items()))


def _silence(node: str, own: NodeStatus | None, payload: bytes | None, site: Site, cluster: str) -> str:
    """Return the likeliest reason that a node is silent, and what to check."""
    if sensors := [one for name, one in site.lorawan_sensors().items() if site.channels[name].node == node]:
        return (
            f"No uplink of {sensors[0].eui} with the field {sensors[0].field!r} has arrived lately. Wait for "
            "its next one. Then check that the network server shows it, in the site's application."
        )
    if sources := [
        one.source.route().of(cluster).topic
        for one in site.channels.values()
        if one.node == node and one.source
    ]:
        return (
            f"No new message has arrived on {sources[0]}, and a retained one does not count. Wait for one "
            "tick. Then check the topic, and that the head may read it."
        )
    if payload == OFFLINE:
        return "The broker has lost it. Check its power and its Wi-Fi."
    if own and own.safe_mode:
        return "It is in safe mode after repeated crashes. Check its sensors' wiring and drivers."
    if own:
        return (
            "It has connected, but no valid reading has come. Check its sensors, its battery, and that it "
            "may publish reports."
        )
    return (
        "It has never connected. Check its power, Wi-Fi, broker, password and cluster. Another maker's "
        "sensor may also be unavailable, or on another topic."
    )
