"""The `acknowledge` command."""

from typing import TYPE_CHECKING

import click

from motefuse_deploy import flags
from motefuse_deploy.operating.head_request import ask

if TYPE_CHECKING:
    from motefuse.mqtt.address import Address


@click.command()
@flags.broker_flags
@flags.cluster_flag
def acknowledge(address: "Address", cluster: str) -> None:
    """Stop repeating a cluster's webhook notices.

    This tells the head that someone has seen the notice. It does not end the alarm.
    """
    from motefuse.head.requests import Acknowledge

    ask(address, cluster, Acknowledge())
    click.echo(f"{cluster} is acknowledged.")
