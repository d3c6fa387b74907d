"""The `provision` command."""

from pathlib import Path

import click

from motefuse_deploy import flags
from motefuse_deploy.provisioning import DEFAULT_FOLDER, FOLDER_VARIABLE


@click.command()
@click.argument("site", metavar="[SITE|BUNDLE]", type=flags.INPUT, required=False)
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default=DEFAULT_FOLDER,
    show_default=True,
    envvar=FOLDER_VARIABLE,
    show_envvar=True,
    help="The folder to write. Keep it: later runs reuse its keys and passwords.",
)
@click.option(
    "--host",
    "hosts",
    multiple=True,
    help="A host name or IP address by which clients reach the broker and the web page. Repeat for more.  "
    "[default: the last run's, or this machine's address]",
)
@click.option(
    "--port",
    type=click.IntRange(1, 65_535),
    help="The broker's TLS port.  [default: the last run's, or 8883]",
)
@click.option(
    "--web-port",
    type=click.IntRange(1024, 65_535),
    help="The web page's HTTPS port.  [default: the last run's, or 8443]",
)
@click.option(
    "--bind",
    metavar="ADDRESS",
    help="The address on which the broker and the web page listen.  [default: the last run's, or 0.0.0.0]",
)
@click.option(
    "--cluster",
    "clusters",
    metavar="NAME",
    multiple=True,
    help="Add users for this cluster of nodes. Repeat for more.  [default: main]",
)
@click.option(
    "--revoke",
    metavar="NODE",
    multiple=True,
    help="Remove this node's access to the broker. Repeat for more.",
)
@click.option(
    "--restore",
    metavar="NODE",
    multiple=True,
    help="Give a revoked node access again, with a new password. Repeat for more.",
)
@click.option(
    "--install-dir",
    help="The folder on the head that you will copy the files to.  [default: the last run's, or "
    "/etc/motefuse]",
)
def provision(
    site: Path | None,
    output: Path,
    hosts: tuple[str, ...],
    port: int | None,
    web_port: int | None,
    bind: str | None,
    install_dir: str | None,
    **changes: tuple[str, ...],
) -> None:
    """Set up a secure broker for a site.

    This writes a folder of TLS certificates, passwords and an access list, for the nodes in a SITE file or a
    BUNDLE, with mosquitto.conf and systemd units for a Pi. The other commands take their broker and login
    from that folder. Run it again to add or revoke nodes; the passwords, and the last SITE, are kept.
    """
    from motefuse.bundle import Bundle, is_bundle
    from motefuse.site.schema import load_site
    from motefuse_deploy.provisioning import config_folder
    from motefuse_deploy.provisioning.admission import admitted_beyond
    from motefuse_deploy.provisioning.login import Provisioned
    from motefuse_deploy.provisioning.record import read_record
    from motefuse_deploy.provisioning.summary import lorawan_summary, summary

    before = read_record(output)
    if not site and not before.site:
        raise click.UsageError("Give the site file, as in: motefuse provision site.toml")
    provisioned, is_remembered = Provisioned(output, before), site is None
    site = site or provisioned.site_path()
    described = Bundle.load(site).network.site if is_bundle(site) else load_site(site)
    # A site file is edited as the site changes. A bundle is not, so it would cut off what was added since.
    if is_remembered and is_bundle(site) and (admitted := admitted_beyond(provisioned, described)):
        raise click.UsageError(
            f"The site has changed since {site}, which would take access away from {', '.join(admitted)}. "
            "Give the site file or bundle that the head runs now."
        )
    placement = config_folder.Placement(hosts, port, web_port, bind, install_dir, site, not is_bundle(site))
    fresh = config_folder.provision(output, described, placement, **changes)
    click.echo("\n".join(summary(output, before, fresh)))
    if described.lorawan:
        click.echo(lorawan_summary(output, described.lorawan))
        if warning := described.lorawan.application_warning():
            click.echo(warning, err=True)
