"""The `accept` command."""

from typing import TYPE_CHECKING

import click

from motefuse_deploy import flags
from motefuse_deploy.operating.head_request import ask
from motefuse_deploy.printing import printable

if TYPE_CHECKING:
    from motefuse.mqtt.address import Address


@click.command()
@click.argument("channel", default="")
@flags.broker_flags
@flags.cluster_flag
def accept(channel: str, address: "Address", cluster: str) -> None:
    """Take a channel's present level as normal.

    Use this after you recalibrate or move a sensor. CHANNEL is the channel whose baseline and guard start
    again from the level that it has now; without it, all do. Hard limits stay in force. It also ends the
    alarm of a sensor that died while it was past a limit or a guard.
    """
    from motefuse.head.requests import Accept
    from motefuse_deploy.operating.downlink_time import about

    status = ask(address, cluster, Accept(channel))
    click.echo(printable(f"The present level of {channel or f'each channel of {cluster}'} is accepted."))
    if waiting := [node for node in status.accepting if node not in status.lorawan_nodes]:
        click.echo(f"It takes effect at the next report of node {', '.join(waiting)}.")
    for node, downlinks in status.lorawan_nodes.items():
        if node in status.accepting:
            delay = about(downlinks, downlinks.push_pieces + 1)
            click.echo(
                f"Node {node} is on LoRaWAN, and hears of it in {delay}. It accepts the level that it has "
                "then."
            )
