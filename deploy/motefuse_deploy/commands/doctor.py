"""The `doctor` command."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from motefuse_deploy import flags
from motefuse_deploy.printing import printable

if TYPE_CHECKING:
    from motefuse.mqtt.address import Address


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
