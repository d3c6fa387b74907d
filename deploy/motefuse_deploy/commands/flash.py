"""The `flash` command."""

import dataclasses
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from motefuse_deploy import flags
from motefuse_deploy.flashing.chips import CHIPS
from motefuse_deploy.printing import print_rows, say

if TYPE_CHECKING:
    from motefuse.site.schema import Site
    from motefuse_deploy.flashing.node_files import Access


@click.command()
@click.argument("node")
@click.option(
    "--site",
    type=flags.INPUT,
    help="The site file that says how the node is wired.  [default: the one in --bundle, or the "
    "provisioned one]",
)
@click.option(
    "--bundle",
    type=flags.INPUT,
    help="The bundle whose rules to install. Until it has rules, a node sends raw readings.",
)
# MOTEFUSE_BROKER is not read here, because it often holds the operator's user, which no node should get.
@click.option(
    "--broker",
    metavar="URL",
    help="The MQTT broker's address as seen from the board: mqtt[s]://[USER@]HOST:PORT.  [default: the "
    "provisioned one, with the node's own login]",
)
@click.option(
    "--wifi",
    metavar="NAME",
    multiple=True,
    help="The Wi-Fi network to join. Repeat it for others to fall back on. A node on LoRaWAN needs none.",
)
@flags.ca_flag
@click.option(
    "--secrets",
    type=flags.INPUT,
    help="A TOML file with the keys wifi_password, or a table wifi_passwords by network, and, for the "
    "broker's user, password. For a node on LoRaWAN it has app_key.",
)
@flags.cluster_flag
@click.option(
    "--port",
    metavar="DEVICE",
    help="The board's serial port, such as /dev/ttyUSB0, /dev/cu.usbmodem101 or COM3.  [default: the only "
    "one on USB]",
)
@click.option(
    "--micropython",
    metavar="IMAGE",
    type=flags.INPUT,
    help="First install MicroPython from this .bin or .uf2 file.",
)
@click.option(
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write the node's files to this folder, and not to a board.",
)
@click.option(
    "--chip",
    type=click.Choice(list(CHIPS)),
    help="With --output, the chip to check the pins against. A board says which it has.",
)
@click.option(
    "--force",
    is_flag=True,
    help="Replace a main.py that motefuse did not write, and let --micropython erase the board "
    "without asking.",
)
def flash(
    node: str,
    site: Path | None,
    bundle: Path | None,
    broker: str | None,
    wifi: tuple[str, ...],
    ca: Path | None,
    secrets: Path | None,
    cluster: str,
    port: str | None,
    micropython: Path | None,
    output: Path | None,
    chip: str | None,
    force: bool,
) -> None:
    """Install the node firmware and its settings on a board.

    NODE is the node's name in the site file. The board is an ESP32 or a Pico W, plugged into USB. With no
    --broker, the site, the broker and the node's login are those that `provision` set up. Other passwords
    come from --secrets, from MOTEFUSE_WIFI_PASSWORD and MOTEFUSE_PASSWORD, or from a prompt. A second
    network's variable is MOTEFUSE_WIFI_PASSWORD_2, and so on.

    A node on LoRaWAN can also be a plain Pico. Its only secret is its AppKey, which comes from --secrets,
    from MOTEFUSE_APP_KEY, or from a prompt.
    """
    from motefuse.bundle import Bundle
    from motefuse.lorawan.heartbeat_airtime import airtime_warning
    from motefuse.site.default_nodes import with_nodes
    from motefuse.site.schema import Node, load_site
    from motefuse_deploy.flashing import (
        console,
        copy_files,
        deep_sleep,
        install_micropython,
        node_files,
        passwords,
        pins,
    )
    from motefuse_deploy.provisioning.login import find_provisioned

    if broker is None and not (site or bundle):
        bundle, site = find_provisioned(ca).bundle_or_site()
    network = Bundle.load(bundle).network if bundle else None
    if not (wiring := load_site(site) if site else network.site if network else None):
        raise click.UsageError("Give --site, --bundle or both.")
    _check_flags(output, port, micropython, chip)
    node_files.check_node(node, wiring, network)
    access: node_files.Access | node_files.ModemAccess
    if modem := wiring.modems().get(node):
        if wifi or broker:
            raise click.UsageError(f"Node {node} is on LoRaWAN, so it takes neither --wifi nor --broker.")
        access = node_files.ModemAccess(passwords.find_app_key(secrets, node))
    else:
        access = _wifi_access(node, wiring, cluster, wifi, broker, ca, secrets)
    files = node_files.node_image(node, wiring, site.parent if site else Path(), network, access)
    own, timing = wiring.nodes.get(node, Node()), network.site if network else wiring
    uses = pins.pin_uses(node_files.node_sensors(node, wiring, timing), own.battery)
    uses += pins.output_uses(wiring.node_outputs(node)) + pins.modem_uses(modem)
    if micropython:
        chip = install_micropython.image_chip(micropython)
    if chip or output:
        suited = pins.check_pins(uses, CHIPS[chip] if chip else None)
        if not chip and len(suited) < len(pins.possible_chips(uses)):
            names = " or ".join(one.name for one in suited)
            say(f"These pins suit only the {names}. Add --chip to check them against your board's chip.")
    if warning := deep_sleep.light_sleep_warning(node, wiring, network):
        say(warning)
    if warning := airtime_warning(with_nodes(timing), node):
        say(warning)
    if output:
        copy_files.write_folder(files, output, force)
        say(f"Wrote {len(files)} files in {output}. Copy them all to the board.")
        return
    if micropython:
        install_micropython.install_micropython(
            micropython,
            port,
            force,
            lambda question: sys.stdin.isatty() and click.confirm(question, err=True),
        )
    board = console.Console(port, say, timing.period_seconds if own.sleep else 0)
    readings, problem = copy_files.flash_board(files, uses, board, force, say)
    if readings:
        print_rows([("channel", "first reading"), *sorted(readings.items())])
    _say_outcome(node, problem, modem is not None, broker is None)


def _say_outcome(node: str, problem: str | None, on_lorawan: bool, is_provisioned: bool) -> None:
    goal = "joined the LoRaWAN network" if on_lorawan else "reached the broker"
    if not problem:
        say(f"Node {node} is running, and has {goal}.")
        return
    advice = " If the broker is not running yet, start it with `motefuse run`."
    next_step = advice if is_provisioned and not on_lorawan else ""
    say(f"Node {node} is running, but has not {goal}. {problem} It keeps trying.{next_step}")


def _wifi_access(
    node: str,
    site: "Site",
    cluster: str,
    wifi: tuple[str, ...],
    broker: str | None,
    ca: Path | None,
    secrets: Path | None,
) -> "Access":
    from motefuse.mqtt.address import parse_address
    from motefuse_deploy.flashing import node_files, passwords
    from motefuse_deploy.provisioning.login import find_provisioned
    from motefuse_deploy.provisioning.node_login import node_login
    from motefuse_deploy.updating import keys

    if not wifi:
        raise click.UsageError("Missing option '--wifi'. Only a node on LoRaWAN needs none.")
    if broker is None:
        address = node_login(find_provisioned(ca), site, cluster, node)
    else:
        address = parse_address(broker, ca)
    if address.host in ("localhost", "127.0.0.1", "::1"):
        say(f"On a board, {address.host} is the board itself. It needs the broker's address on your network.")
    (first, *others), password = passwords.find_passwords(secrets, wifi, address)
    update_key = keys.node_key(keys.ensure_site_key(say), cluster, node)
    return node_files.Access(
        dataclasses.replace(address, password=password), cluster, *first, update_key, others
    )


def _check_flags(output: Path | None, port: str | None, micropython: Path | None, chip: str | None) -> None:
    if output and (port or micropython):
        raise click.UsageError("--output writes to a folder, so it takes neither --port nor --micropython.")
    if chip and not output:
        raise click.UsageError("--chip goes with --output. A board says which chip it has.")
