"""The `collect` command."""

from typing import TYPE_CHECKING

import click

from motefuse_deploy import flags
from motefuse_deploy.operating.head_request import ask

if TYPE_CHECKING:
    from motefuse.mqtt.address import Address


@click.command()
@click.option(
    "--for",
    "seconds",
    type=flags.Duration(),
    default="0",
    help="How long to keep uploading, as in 2h or 2d.  [default: upload once what the nodes have stored]",
)
@flags.broker_flags
@flags.cluster_flag
def collect(seconds: float, address: "Address", cluster: str) -> None:
    """Ask the nodes to upload their raw readings.

    The head records the readings, and detection carries on meanwhile. Download them with `fetch`.
    """
    from motefuse.head.requests import Collect
    from motefuse_deploy.operating.cluster_state import local_time

    status = ask(address, cluster, Collect(seconds))
    until = status.collecting_until
    click.echo(
        f"Collecting until {local_time(until)}."
        if seconds and until
        else "The nodes will upload their stored readings in their next tick."
    )
    for node in status.lorawan_nodes:
        click.echo(f"Node {node} is left out, as LoRaWAN cannot carry uploads of raw readings.")
