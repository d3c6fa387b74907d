"""The `pause` command."""

from typing import TYPE_CHECKING

import click

from motefuse_deploy import flags
from motefuse_deploy.operating.head_request import ask
from motefuse_deploy.printing import printable

if TYPE_CHECKING:
    from motefuse.mqtt.address import Address


@click.command()
@click.argument("channel", default="")
@click.option(
    "--for",
    "seconds",
    type=flags.Duration(least=1),
    default="30m",
    show_default=True,
    help="How long to pause, as in 30m or 2h.",
)
@flags.broker_flags
@flags.cluster_flag
def pause(channel: str, seconds: float, address: "Address", cluster: str) -> None:
    """Ignore a channel, or the whole cluster, for a time.

    Use this while you clean or calibrate a sensor. CHANNEL is the channel to pause; without it, all are
    paused. A paused channel raises no alarm, even past a hard limit. A pause forgets nothing: if the
    level has changed for good, `accept` it.
    """
    from motefuse.head.requests import Pause
    from motefuse_deploy.operating.cluster_state import local_time

    until = ask(address, cluster, Pause(channel, seconds)).paused[channel or "*"]
    click.echo(printable(f"{channel or cluster} is paused until {local_time(until)}."))
