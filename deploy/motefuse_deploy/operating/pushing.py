"""Send a bundle to a head, and show the nodes' progress until the cluster has switched to it."""

import hashlib
import io
import sys
import time
from collections.abc import Callable, Mapping
from typing import Literal, NoReturn

import click

from motefuse.bundle import Bundle
from motefuse.errors import MotefuseError
from motefuse.head import requests
from motefuse.head.requests import ClusterStatus, Downlinks, Receipt
from motefuse.mqtt import topics
from motefuse_deploy.operating.cluster_state import NodeStatus
from motefuse_deploy.operating.connection import Operator
from motefuse_deploy.operating.downlink_time import about

_POLL_SECONDS = 0.2
_STILL_PUSHING = 3
_PROGRESS = {
    "waiting": "is awaited",
    "ready": "is ready",
    "away": "is away, and gets its rules when it is back",
}

# Why a cluster has not switched: the wait ran out, or only LoRaWAN nodes are left, which may take days.
Unfinished = Literal["late", "staged"]


def send(operator: Operator, cluster: str, content: bytes, force: bool = False, base: str = "") -> str:
    """Upload a bundle in parts, and return its id once the head has checked and saved it.

    Each receipt says how much the head has, so the upload starts again if the head restarts.
    """
    digest, receipt = hashlib.sha256(content).hexdigest(), Receipt()
    while receipt.bundle is None:
        if receipt.received == len(content):
            operator.wait(lambda: False, _POLL_SECONDS)
        part = content[receipt.received : receipt.received + requests.PART_BYTES]
        receipt = operator.ask(
            cluster, requests.Push(digest, len(content), receipt.received, part, force, base), Receipt
        )
    return receipt.bundle


def pull(operator: Operator, cluster: str) -> Bundle:
    """Download the running bundle. It starts again if the cluster switches meanwhile."""
    digest, content = "", b""
    while True:
        answer = operator.ask(cluster, requests.Pull(len(content)), requests.BundlePart)
        content = content + answer.part if not content or answer.digest == digest else b""
        if len(content) >= answer.size:
            return Bundle.read(io.BytesIO(content), "The head's bundle")
        digest = answer.digest


def send_back(operator: Operator, cluster: str, force: bool) -> str:
    """Ask the head to roll back, and return the id of the bundle that it goes back to."""
    previous = operator.ask(cluster, requests.Status(), ClusterStatus).previous or ""
    while (accepted := operator.ask(cluster, requests.Rollback(previous, force), Receipt).bundle) is None:
        operator.wait(lambda: False, _POLL_SECONDS)
    return accepted


def follow(
    operator: Operator, bundles: dict[str, str], seconds: float, say: Callable[[str], None]
) -> dict[str, Unfinished]:
    """Report progress until each cluster runs the bundle whose id `bundles` gives for it.

    Return the clusters that have not switched after `seconds`, or that await only LoRaWAN nodes.
    """
    deadline, left = time.monotonic() + seconds, dict(bundles)
    unfinished: dict[str, Unfinished] = {}
    shown: dict[tuple[str, str], str] = {}
    while True:
        for cluster, bundle in list(left.items()):
            status = operator.ask(cluster, requests.Status(), ClusterStatus)
            if status.model == bundle:
                del left[cluster]
                nodes = {
                    node: "away" if health == "silent" else "ready" for node, health in status.nodes.items()
                }
            elif status.pushing and status.pushing.bundle == bundle:
                nodes = dict(status.pushing.nodes)
                waiting = {node for node, progress in nodes.items() if progress == "waiting"}
                if waiting and all(_pieces(status, node) for node in waiting):
                    del left[cluster]
                    unfinished[cluster] = "staged"
                if (objection := status.pushing.objection) and shown.get((cluster, "")) != objection:
                    shown[cluster, ""] = objection
                    say(
                        f"{cluster}: waiting, because {objection}. To switch anyway, run this again with "
                        "--force."
                    )
            else:
                raise MotefuseError(
                    f"The change to {bundle} was given up, and {cluster} runs {status.model}. The head's log "
                    "says why."
                )
            for node, progress in nodes.items():
                own = operator.decoded(topics.node_status(cluster, node), NodeStatus)
                text = _progress(progress, status.lorawan_nodes.get(node))
                if own and own.refused:
                    text = f"refused the rules ({own.refused})"
                if shown.get((cluster, node)) != text:
                    shown[cluster, node] = text
                    say(f"{cluster}: node {node} {text}.")
        if not left or time.monotonic() >= deadline:
            return unfinished | dict.fromkeys(left, "late")
        operator.wait(lambda: False, _POLL_SECONDS)


def _pieces(status: ClusterStatus, node: str) -> int:
    return status.lorawan_nodes[node].push_pieces if node in status.lorawan_nodes else 0


def _progress(progress: str, downlinks: Downlinks | None) -> str:
    if downlinks is None or progress == "ready":
        return _PROGRESS[progress]
    if pieces := downlinks.push_pieces:
        count = "1 downlink" if pieces == 1 else f"{pieces} downlinks"
        text = f"is on LoRaWAN, and its rules take {count} and {about(downlinks, pieces)} in all"
        return f"{text}. If it is away at the switch, its channels stay unknown until it has them"
    if progress == "away":
        return "is away. Once it is back, its channels stay unknown until downlinks have brought its rules"
    return _PROGRESS[progress]


def finish(bundles: dict[str, str], unfinished: Mapping[str, Unfinished]) -> NoReturn:
    """Print what each cluster runs, and exit with a status that says whether any is late."""
    for cluster, bundle_id in bundles.items():
        if unfinished.get(cluster) == "staged":
            click.echo(
                f"{cluster} will switch to bundle {bundle_id} once its LoRaWAN nodes have their rules, and "
                "detects with the old one until then."
            )
        else:
            verb = "is still changing to" if cluster in unfinished else "runs"
            click.echo(f"{cluster} {verb} bundle {bundle_id}.")
    sys.exit(_STILL_PUSHING if "late" in unfinished.values() else 0)
