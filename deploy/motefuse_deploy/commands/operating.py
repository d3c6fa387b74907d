"""`watch`, `doctor`, `pause`, `resume` and `acknowledge`."""

import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from motefuse_deploy.commands import flags
from motefuse_deploy.commands.printing import printable

if TYPE_CHECKING:
    from motefuse.head.requests import ClusterStatus, Request
    from motefuse.mqtt.address import Address

_REDRAW_SECONDS = 0.25


def ask(address: "Address", cluster: str, request: "Request") -> "ClusterStatus":
    from motefuse.head.requests import ClusterStatus
    from motefuse_deploy.operating.connection import Operator

    with Operator(address, [cluster]) as operator:
        return operator.ask(cluster, request, ClusterStatus)


@click.command()
@flags.broker_flags
@click.option("--cluster", "clusters", metavar="NAME", multiple=True, help="[default: all]")
@click.option("--once", is_flag=True, help="Print how things stand, and stop.")
def watch(address: "Address", clusters: tuple[str, ...], once: bool) -> None:
    """Show decisions, their reasons and the nodes, live."""
    from motefuse.mqtt import topics
    from motefuse_deploy.operating.connection import Connection
    from motefuse_deploy.operating.watching import screen

    for cluster in clusters:
        topics.check_name("cluster", cluster)
    with Connection(address, topics.watched(clusters or ["+"])) as connection, suppress(KeyboardInterrupt):
        connection.settle()
        shown: list[str] = []
        while not (once and shown):
            if (lines := screen(connection, clusters)) != shown:
                shown, height = lines, shutil.get_terminal_size().lines - 2
                if sys.stdout.isatty() and not once:
                    click.clear()
                    lines = lines[:height] + [f"and {len(lines) - height} more lines"] * (len(lines) > height)
                click.echo("\n".join(lines) + "\n" * (not once and not sys.stdout.isatty()))
            connection.wait(lambda: once, _REDRAW_SECONDS)


@click.command()
@click.argument("bundle", type=flags.INPUT, required=False)
@flags.broker_flags
@flags.clusters_flag
def doctor(bundle: Path | None, address: "Address", clusters: tuple[str, ...]) -> None:
    """Check the broker, credentials, permissions, bundle and nodes, and name each fix."""
    from motefuse.mqtt import topics
    from motefuse_deploy.operating.doctor import examine

    for cluster in clusters:
        topics.check_name("cluster", cluster)
    faults = 0
    for well, text in examine(address, clusters, bundle):
        faults += not well
        click.echo(
            f"{click.style('ok  ', fg='green') if well else click.style('FAIL', fg='red')}  {printable(text)}"
        )
    if faults:
        raise click.ClickException(f"{faults} check(s) failed.")


@click.command()
@click.argument("channel", default="")
@click.option("--for", "seconds", type=flags.Duration(least=1), default="30m", show_default=True)
@flags.broker_flags
@flags.cluster_flag
def pause(channel: str, seconds: float, address: "Address", cluster: str) -> None:
    """Ignore a channel, or the whole cluster, for a time. Its baseline starts afresh afterwards."""
    from motefuse.head.requests import Pause
    from motefuse_deploy.operating.views import local_time

    until = ask(address, cluster, Pause(channel, seconds)).paused[channel or "*"]
    click.echo(printable(f"{channel or cluster} is paused until {local_time(until)}."))


@click.command()
@click.argument("channel", default="")
@flags.broker_flags
@flags.cluster_flag
def resume(channel: str, address: "Address", cluster: str) -> None:
    """End a channel's pause, or all of a cluster's, now."""
    from motefuse.head.requests import Resume

    ask(address, cluster, Resume(channel))
    click.echo(printable(f"{channel or cluster} is not paused."))


@click.command()
@flags.broker_flags
@flags.cluster_flag
def acknowledge(address: "Address", cluster: str) -> None:
    """Stop the repeats of a cluster's notices. The alarm itself stays."""
    from motefuse.head.requests import Acknowledge

    ask(address, cluster, Acknowledge())
    click.echo(f"{cluster} is acknowledged.")
