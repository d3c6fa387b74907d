"""The `watch` command."""

import shutil
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from motefuse_deploy import flags

if TYPE_CHECKING:
    from motefuse.mqtt.address import Address


_REDRAW_SECONDS = 0.25


@click.command()
@flags.broker_flags
@click.option("--cluster", "clusters", metavar="NAME", multiple=True, help="[default: all]")
@click.option("--once", is_flag=True, help="Print how things stand, and stop.")
def watch(address: "Address", clusters: tuple[str, ...], once: bool) -> None:
    """Show decisions, their reasons and the nodes, live."""
    from motefuse.mqtt import topics
    from motefuse_deploy.operating.connection import Connection
    from motefuse_deploy.operating.watch_screen import screen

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
