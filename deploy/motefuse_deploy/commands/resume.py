"""The `resume` command."""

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
def resume(channel: str, address: "Address", cluster: str) -> None:
    """End a pause now.

    CHANNEL is the channel to resume. Without it, every pause in the cluster ends.
    """
    from motefuse.head.requests import Resume

    ask(address, cluster, Resume(channel))
    click.echo(printable(f"{channel or cluster} is not paused."))
