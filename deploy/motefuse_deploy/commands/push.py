"""The `push` command."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from motefuse_deploy import flags
from motefuse_deploy.printing import say

if TYPE_CHECKING:
    from motefuse.mqtt.address import Address


@click.command()
@click.argument("bundle", type=flags.INPUT, required=False)
@click.option(
    "--rollback", is_flag=True, help="Go back to the previous bundle, or cancel a push that is under way."
)
@click.option(
    "--force",
    is_flag=True,
    help="Switch even if the new bundle drops a hard limit, would end an alarm, or would decide unknown.",
)
@flags.wait_flag
@flags.broker_flags
@flags.clusters_flag
def push(
    bundle: Path | None,
    rollback: bool,
    force: bool,
    wait: float,
    address: "Address",
    clusters: tuple[str, ...],
) -> None:
    """Send a new bundle to a running head.

    The head passes the rules of BUNDLE on to the nodes, and keeps detecting with the old bundle until they
    are ready. The exit status is 3 if the head has not switched when --wait runs out. For a LoRaWAN node
    it says how long the rules will take, and does not wait.
    """
    from motefuse.bundle import Bundle
    from motefuse.head.requests import MOST_PUSH_BYTES
    from motefuse.mqtt import topics
    from motefuse_deploy.operating import pushing
    from motefuse_deploy.operating.connection import Operator
    from motefuse_deploy.provisioning.admission import admit, provisioned_at

    if bool(bundle) == rollback:
        raise click.UsageError("Give a bundle, or --rollback.")
    if bundle and bundle.suffix == ".toml":
        raise click.UsageError(
            "A site file cannot be pushed. Use `apply`, or make a bundle with `train --site`."
        )
    if bundle and not 0 < bundle.stat().st_size <= MOST_PUSH_BYTES:
        raise click.ClickException(
            f"{bundle} is empty, or over the limit of {MOST_PUSH_BYTES >> 20} MB for a push."
        )
    with Operator(address, clusters, [topics.node_status(cluster, "+") for cluster in clusters]) as operator:
        if bundle and (provisioned := provisioned_at(address)):
            admit(provisioned, Bundle.load(bundle).network.site)
        bundles = {}
        for cluster in clusters:
            bundles[cluster] = (
                pushing.send(operator, cluster, bundle.read_bytes(), force)
                if bundle
                else pushing.send_back(operator, cluster, force)
            )
            say(f"{cluster}: the head has checked and saved bundle {bundles[cluster]}.")
        unfinished = pushing.follow(operator, bundles, wait, say)
    pushing.finish(bundles, unfinished)
