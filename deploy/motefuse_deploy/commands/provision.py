"""The `provision` command."""

from pathlib import Path

import click

from motefuse_deploy import flags


@click.command()
@click.argument("site", metavar="SITE|BUNDLE", type=flags.INPUT)
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="The folder to keep.",
)
@click.option(
    "--host", "hosts", multiple=True, required=True, help="The broker's name or address. Repeat for more."
)
@click.option("--port", type=click.IntRange(1, 65_535), help="[default: as before, or 8883]")
@click.option("--bind", metavar="ADDRESS", help="Where the broker listens.  [default: as before, or 0.0.0.0]")
@click.option("--cluster", "clusters", metavar="NAME", multiple=True, help="Add a cluster.  [default: main]")
@click.option("--revoke", metavar="NODE", multiple=True, help="Take a node's password away.")
@click.option("--restore", metavar="NODE", multiple=True, help="Give a revoked node a new one.")
@click.option("--install-dir", help="The files' place on the head.  [default: as before, or /etc/motefuse]")
def provision(
    site: Path,
    output: Path,
    hosts: tuple[str, ...],
    port: int | None,
    bind: str | None,
    install_dir: str | None,
    **changes: tuple[str, ...],
) -> None:
    """Write certificates, passwords and configuration for a secure broker and head."""
    from motefuse.bundle import Bundle, is_bundle
    from motefuse.site.schema import load_site
    from motefuse_deploy.provisioning import config_folder

    described = Bundle.load(site).network.site if is_bundle(site) else load_site(site)
    fresh = config_folder.provision(
        output,
        described,
        config_folder.Placement(hosts, port, bind, install_dir, not is_bundle(site)),
        **changes,
    )
    click.echo(f"Wrote {output}, with {len(fresh)} new password(s) in {output / 'secrets'}.")
    click.echo("Copy the files to the head and restart mosquitto, for them to take effect.")
