"""The `collect` command."""

from typing import TYPE_CHECKING

import click

from motefuse_deploy import flags
from motefuse_deploy.operating.head_request import ask

if TYPE_CHECKING:
    from motefuse.mqtt.address import Address


@click.command()
@click.option(
    "--for", "seconds", type=flags.Duration(), default="0", help="[default: only what nodes hold now]"
)
@flags.broker_flags
@flags.cluster_flag
def collect(seconds: float, address: "Address", cluster: str) -> None:
    """Have the nodes upload their raw readings, while detection goes on."""
    from motefuse.head.requests import Collect
    from motefuse_deploy.operating.cluster_state import local_time

    until = ask(address, cluster, Collect(seconds)).collecting_until
    click.echo(
        f"Collecting until {local_time(until)}."
        if seconds and until
        else "The nodes upload what they hold in their next tick."
    )
