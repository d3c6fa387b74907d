"""Updating a cluster's nodes, one at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from motefuse.errors import MotefuseError, suggest
from motefuse.head import requests
from motefuse.mqtt import topics
from motefuse_deploy.updating import keys, over_the_air
from motefuse_deploy.updating.conversation import Conversation
from motefuse_deploy.updating.new_files import Changes, NewFiles
from motefuse_deploy.updating.over_the_air import NodeLink
from motefuse_node import VERSION


@dataclass(frozen=True)
class Update:
    site_key: bytes
    changes: Changes
    allow_older: bool
    wake_seconds: float  # the longest wait for a sleeping node


def choose_nodes(links: Sequence[NodeLink], named: str | None, say: Callable[[str], None]) -> list[str]:
    """The nodes are on the first broker. The head must be on the last, as only it can end their trials."""
    link = links[0]
    status = links[-1].ask(link.cluster, requests.Status(), requests.ClusterStatus)
    link.settle()
    known = sorted({*status.nodes, *(output.node for output in status.outputs.values())})
    if named in status.lorawan_nodes:
        raise MotefuseError(_on_lorawan(named))
    if named:
        if named not in known and topics.node_status(link.cluster, named) not in link.latest:
            raise MotefuseError(f"The cluster {link.cluster} has no node {named!r}. {suggest(named, known)}")
        return [named]
    for node in status.lorawan_nodes:
        say(_on_lorawan(node))
    known = [node for node in known if node not in status.lorawan_nodes]
    if status.lorawan_nodes and not known:
        raise MotefuseError(f"The cluster {link.cluster} has no node on Wi-Fi, so nothing was updated.")
    nodes = [node for node in known if topics.node_status(link.cluster, node) in link.latest]
    if not nodes:
        raise MotefuseError(f"No node of the cluster {link.cluster} has a status at this broker.")
    if others := [node for node in known if node not in nodes]:
        say(f"These have never sent a node's status to this broker, and are left out: {', '.join(others)}.")
    return nodes


def _on_lorawan(node: str | None) -> str:
    return (
        f"Node {node} is on LoRaWAN, whose few small downlinks cannot carry an update. Use `motefuse flash "
        f"{node}` by USB."
    )


def update_nodes(
    links: Sequence[NodeLink],
    nodes: Sequence[str],
    update: Update,
    say: Callable[[str], None],
    show: Callable[[str], None],
) -> None:
    """Raises MotefuseError at the first failure, or at the end if a node needs USB. `show` gets results."""
    link, keyless = links[0], []
    files = {node: NewFiles(link.cluster, node, update.changes) for node in nodes}
    for other in links[1:]:
        other.settle()
    for node in nodes:
        if not link.status(node) and any(other.status(node) for other in links[1:]):
            show(f"{node} is on the new broker already.")
            continue
        if not (outcome := over_the_air.await_status(link, node, say).update):
            keyless.append(node)
            continue
        conversation = Conversation(
            node, keys.sealer_for(update.site_key, link.cluster, node), files[node], update.allow_older
        )
        over_the_air.converse(link, node, conversation, update.wake_seconds if outcome.sleeps else 0, say)
        if not conversation.files:
            show(f"{node} is up to date.")
            continue
        say(f"{node}: it restarts on the new files, and keeps them if they reach the head.")
        status = over_the_air.await_trial(links, node, conversation.id)
        show(f"{node} is updated, and runs firmware {VERSION}.")
        for channel, reason in status.faults.items():
            say(f"{node}: the sensor of {channel} has failed since the restart ({reason}).")
    if keyless:
        raise MotefuseError(
            f"These nodes have no update key, as an earlier release flashed them: {', '.join(keyless)}. Each "
            "needs `motefuse flash` by USB once more."
        )
