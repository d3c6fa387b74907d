"""The `update` command."""

import dataclasses
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from motefuse_deploy import flags
from motefuse_deploy.printing import say

if TYPE_CHECKING:
    from motefuse.mqtt.address import Address


@click.command()
@click.argument("node", required=False)
@click.option(
    "--site",
    type=flags.INPUT,
    help="Also send this site file's driver files, wiring, sleep and keepalive.  [default: the one in "
    "--bundle]",
)
@click.option(
    "--bundle", type=flags.INPUT, help="The bundle that the head runs, which gives --site its timing."
)
@click.option(
    "--wifi",
    metavar="NAME",
    multiple=True,
    help="A Wi-Fi network to know, in place of the node's present ones. Repeat for more.",
)
@click.option(
    "--new-broker",
    metavar="URL",
    help="The broker to move to, as seen from the board: mqtt[s]://[USER@]HOST:PORT. With no user, the node "
    "keeps its login. The head must be running there.",
)
@click.option("--new-ca", type=flags.INPUT, help="The PEM file of the authority that the node is to trust.")
@click.option(
    "--secrets",
    type=flags.INPUT,
    help="A TOML file with the keys wifi_password, or a table wifi_passwords by network, and, to change the "
    "one that the node has for the broker, password.",
)
@click.option(
    "--follow",
    metavar="URL",
    help="How this command reaches the new broker.  [default: --new-broker, with the login of --broker]",
)
@click.option("--allow-older", is_flag=True, help="Replace firmware that is newer than this installation's.")
@click.option(
    "--wait",
    type=flags.Duration(1),
    default="3h",
    show_default=True,
    help="How long to wait for a sleeping node's next report.",
)
@flags.broker_flags
@flags.cluster_flag
def update(
    node: str | None,
    site: Path | None,
    bundle: Path | None,
    wifi: tuple[str, ...],
    new_broker: str | None,
    new_ca: Path | None,
    secrets: Path | None,
    follow: str | None,
    allow_older: bool,
    wait: float,
    address: "Address",
    cluster: str,
) -> None:
    """Send firmware and settings to running nodes, over the air.

    It updates NODE, or else each node of the cluster in turn, and stops at the first failure. Settings that
    are not given stay as they are. A node keeps the new files only if they reach the head within 3 minutes,
    and otherwise goes back to the old ones. Run it in the folder in which you ran `flash`, which has the key.
    """
    from motefuse.bundle import Bundle
    from motefuse.mqtt.address import Address, parse_address
    from motefuse.site.schema import load_site
    from motefuse_deploy.flashing import node_files, passwords
    from motefuse_deploy.updating import fleet, keys
    from motefuse_deploy.updating.new_files import Changes, Wiring
    from motefuse_deploy.updating.over_the_air import NodeLink

    if follow and not new_broker:
        raise click.UsageError("--follow goes with --new-broker.")
    given = passwords.read_secrets(secrets)
    if not wifi and (given.wifi_password is not None or given.wifi_passwords):
        raise click.UsageError(f"{secrets} has a Wi-Fi password. To send it, name its network with --wifi.")
    site_key = keys.read_site_key()
    network = Bundle.load(bundle).network if bundle else None
    described = load_site(site) if site else network.site if network else None
    moving_to = parse_address(new_broker, new_ca) if new_broker else None
    networks, _ = passwords.find_passwords(secrets, wifi, Address("", 0))
    changes = Changes(
        Wiring(described, site.parent if site else Path(), network) if described else None,
        {"wifi": wifi[0], "wifi_password": networks[0][1], "other_wifi": networks[1:]} if wifi else {},
        moving_to,
        node_files.authority_der(new_ca) if new_ca else None,
        given.password,
    )
    if not node and (changes.password is not None or (moving_to and moving_to.user)):
        raise click.UsageError("A login is one node's own, so name the NODE.")
    brokers = [address, _address_to_follow(address, moving_to, follow)] if moving_to else [address]
    with ExitStack() as stack:
        links = [stack.enter_context(NodeLink(broker, cluster)) for broker in brokers]
        nodes = fleet.choose_nodes(links, node, say)
        fleet.update_nodes(links, nodes, fleet.Update(site_key, changes, allow_older, wait), say, click.echo)


def _address_to_follow(present: "Address", new: "Address", follow: str | None) -> "Address":
    """How this command reaches the broker that the nodes move to."""
    from motefuse.mqtt.address import parse_address

    authority = new.authority or present.authority
    if follow:
        return parse_address(follow, authority if follow.startswith("mqtts:") else None)
    if present.password and present.tls:
        if not new.tls:
            raise click.UsageError(
                "The new broker has no TLS, so it is not sent your password. Give --follow."
            )
        if authority and not (present.authority and authority.read_bytes() == present.authority.read_bytes()):
            raise click.UsageError(
                "The new broker has another authority, so it is not sent your password. Give --follow, with "
                "your user there, and put that user's password in MOTEFUSE_PASSWORD."
            )
    return dataclasses.replace(
        new, user=present.user, password=present.password, authority=authority if new.tls else None
    )
