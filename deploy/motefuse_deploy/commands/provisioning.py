"""`provision`."""

from pathlib import Path, PurePosixPath

import click

from motefuse_deploy.commands import flags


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
@click.option("--port", type=click.IntRange(1, 65_535), default=8883, show_default=True)
@click.option(
    "--bind", metavar="ADDRESS", default="0.0.0.0", show_default=True, help="Where the broker listens."
)
@click.option("--cluster", "clusters", metavar="NAME", multiple=True, help="Add a cluster.  [default: main]")
@click.option("--revoke", metavar="NODE", multiple=True, help="Take a node's password away.")
@click.option("--restore", metavar="NODE", multiple=True, help="Give a revoked node a new one.")
@click.option(
    "--install-dir", default="/etc/motefuse", show_default=True, help="Where the files will be on the head."
)
def provision(
    site: Path,
    output: Path,
    hosts: tuple[str, ...],
    port: int,
    bind: str,
    install_dir: str,
    **changes: tuple[str, ...],
) -> None:
    """Write certificates, passwords and configuration for a secure broker and head."""
    from motefuse.bundle import Bundle, is_bundle
    from motefuse.site import load_site
    from motefuse_deploy.provisioning import writing

    described = Bundle.load(site).network.site if is_bundle(site) else load_site(site)
    fresh = writing.provision(
        output,
        described,
        writing.Placement(hosts, port, bind, PurePosixPath(install_dir), not is_bundle(site)),
        **changes,
    )
    click.echo(f"Wrote {output}, with {len(fresh)} new password(s) in {output / 'secrets'}.")
    click.echo("Copy the files to the head and restart mosquitto, for them to take effect.")
