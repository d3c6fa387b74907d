"""Build the files that go on a node's board: the firmware, its settings, its rules and main.py."""

import hashlib
import json
import re
import ssl
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from motefuse.errors import MotefuseError, suggest
from motefuse.limits_bundle import limits_bundle
from motefuse.mqtt import topics
from motefuse.mqtt.address import Address
from motefuse.network import Network
from motefuse.rules import node_rules, rules_for_board
from motefuse.site import sensors as wiring
from motefuse.site.default_nodes import with_nodes
from motefuse.site.schema import Node, Site
from motefuse.site.sleeping import SLEEP_PERIOD_SECONDS
from motefuse.site.wiring import check_flashed_as_sent, output_settings, sensor_settings
from motefuse_deploy.flashing.bytecode import compiled_firmware, module_archive, modules_for
from motefuse_deploy.flashing.modem_settings import modem_settings
from motefuse_deploy.flashing.output_files import code_to_set_pins, site_limits
from motefuse_node import MODULE_ARCHIVE, flash_files
from motefuse_node.update.staging import MAIN_AFTER_PINS

MAIN = "main.py"
PACKAGE = "motefuse_node"
SIGNATURE = b"# Written by motefuse flash."
_MAIN = f"""\
{MAIN_AFTER_PINS}
if {flash_files.HOLD!r} not in os.listdir():
    import motefuse_node

    if motefuse_node.__file__.endswith(".py"):
        from motefuse_node.after_flash.old_source import remove

        remove()
    from motefuse_node.board import main

    main()
"""
_LONGEST_KEEPALIVE_SECONDS = 65_535
_SHORTEST_SLEEP_GRACE_SECONDS = 30


@dataclass(frozen=True)
class Access:
    """How a node reaches its broker."""

    broker: Address
    cluster: str
    wifi: str
    wifi_password: str = field(repr=False)
    update_key: bytes | None = field(default=None, repr=False)  # the node's own
    other_wifi: Sequence[tuple[str, str]] = field(default=(), repr=False)  # more names, with their passwords


@dataclass(frozen=True)
class ModemAccess:
    """How a node joins its LoRaWAN network."""

    app_key: str = field(repr=False)  # 32 hex digits


def node_image(
    node: str, site: Site, folder: Path, network: Network | None, access: Access | ModemAccess
) -> dict[str, bytes]:
    """Return the content of each of a node's files, keyed by its path on the board.

    `site` gives the wiring, and the paths of its driver files are relative to `folder`. `network`, if there
    is one, gives the rules and the timing.
    """
    topics.check_name("node", node)
    check_node(node, site, network)
    if on_lorawan := node in site.modems():
        network = network or limits_bundle(site).network
    if on_lorawan != isinstance(access, ModemAccess):
        raise MotefuseError(f"Node {node} is on LoRaWAN, which cannot carry firmware. Flash it by USB.")
    timing = network.site if network else site
    files = modules_for(compiled_firmware(), on_lorawan)
    if site.nodes.get(node, Node()).sleep:
        files[MODULE_ARCHIVE] = module_archive(on_lorawan)
    sensors = {}
    for name, sensor in node_sensors(node, site, timing).items():
        sensors[name] = sensor_settings(sensor, timing.channels[name])
        if isinstance(sensor, wiring.File):
            # The module is named by a hash of its content, so it cannot clash with any other module.
            source = (folder / sensor.path).read_bytes()
            sensors[name]["module"] = f"sensor_{hashlib.sha256(source).hexdigest()[:12]}"
            files[f"{sensors[name]['module']}.py"] = source
    settings = _settings(node, site, timing, sensors)
    if isinstance(access, ModemAccess):
        settings["lorawan"] = modem_settings(site, node, access.app_key)
        settings["link"] = timing.node_link(node)
    else:
        settings |= _wifi_settings(node, site, timing, sensors, access)
        if access.broker.tls:
            files[flash_files.AUTHORITY] = authority_der(access.broker.authority)
    if outputs := site.node_outputs(node):
        if sensors and not network and (limits := site_limits(node, site)):
            files[flash_files.LIMITS] = limits
        settings |= {"outputs": output_settings(outputs), "site_limits": flash_files.LIMITS in files}
    files[flash_files.CONFIG] = encode_settings(settings)
    if network and sensors:
        check_flashed_as_sent(node, site, network.site)
        rules = node_rules(network.site, network.rules)[node]
        files[flash_files.RULES] = rules_for_board(node, rules, has_outputs=bool(outputs))
    return files | {MAIN: main_file(settings)}


def encode_settings(settings: dict[str, Any]) -> bytes:
    return json.dumps(settings, ensure_ascii=False).encode()


def main_file(settings: dict[str, Any]) -> bytes:
    """Return main.py for a node with these settings."""
    may_have_outputs = not (settings["sleep"] or "lorawan" in settings)
    pins = code_to_set_pins(settings.get("outputs", {})) if may_have_outputs else ""
    return SIGNATURE + b"\n" + (pins + _MAIN).encode()


def stale_names(present: Iterable[str], wanted: Collection[str]) -> list[str]:
    """Return what was installed earlier, and is not wanted now. A folder's name ends with a slash."""
    pattern = rf"{PACKAGE}/.*|sensor_[0-9a-f]{{12}}\.py|{flash_files.UPDATED}|{flash_files.JOINS}"
    earlier = (name for name in present if re.fullmatch(pattern, name))
    return [
        name
        for name in earlier
        if name not in wanted and not (name.endswith("/") and any(one.startswith(name) for one in wanted))
    ]


def check_node(node: str, site: Site, network: Network | None) -> None:
    """Refuse a node that the site, or the bundle's network, does not have."""
    known = [*_own_channels(network.site if network else site).values(), *site.output_nodes()]
    if node in known:
        _check_lorawan(node, site, network)
        return
    advice = suggest(node, known)
    if network and not any(channel.sensor for channel in network.site.channels.values()):
        advice += (
            " The bundle has no wiring, as when it was trained without --site. Train it again with "
            "--site site.toml."
        )
    raise MotefuseError(f"No channel is on node {node!r}. {advice}")


def _check_lorawan(node: str, site: Site, network: Network | None) -> None:
    if network and _link(node, site) != _link(node, network.site):
        raise MotefuseError(
            f"The site file and the bundle differ on node {node}'s LoRaWAN: its dev_eui, region or spreading "
            "factor, or whether it is on LoRaWAN at all. Its packets are sized by the bundle, so train again "
            "with this site file."
        )
    own = [one for one in with_nodes(site).channels.values() if one.node == node]
    if node in site.modems() and not network and not any(one.has_limits for one in own):
        raise MotefuseError(
            f"Node {node} is on LoRaWAN, which cannot carry every reading, so it needs rules from the start. "
            "Give a trained --bundle, or give one of its channels alarm_above or alarm_below."
        )


def _link(node: str, site: Site) -> tuple[str, str, int] | None:
    if not (site.lorawan and (modem := site.modems().get(node))):
        return None
    return modem.eui, site.lorawan.region, site.lorawan.spreading_factor_of(modem)


def _own_channels(site: Site) -> dict[str, str]:
    """Return the node of each channel that a board reads."""
    channels = with_nodes(site).measured_channels()
    return {name: channel.node for name, channel in channels.items() if not channel.is_foreign}


def node_sensors(node: str, site: Site, timing: Site) -> dict[str, wiring.Sensor]:
    nodes = _own_channels(timing)
    sensors = {}
    for name in (name for name, own in nodes.items() if own == node):
        if name not in site.channels or (sensor := site.channels[name].sensor) is None:
            raise MotefuseError(
                f"Channel {name!r} has no sensor. Add one in the site file given to --site, as in "
                'sensor = { driver = "adc", pin = 34 }.'
            )
        sensors[name] = sensor
    return sensors


def _settings(node: str, site: Site, timing: Site, sensors: dict[str, Any]) -> dict[str, Any]:
    own, period = site.nodes.get(node, Node()), timing.period_seconds
    if not period:
        raise MotefuseError("The site file needs period_seconds, the time between readings.")
    if own.sleep:
        _check_sleep(node, timing, sensors)
    return {
        "node": node,
        "period_ms": round(period * 1000),
        "sleep": own.sleep,
        "battery": msgspec.to_builtins(own.battery),
        "sensors": sensors,
    }


def _wifi_settings(
    node: str, site: Site, timing: Site, sensors: dict[str, Any], access: Access
) -> dict[str, Any]:
    topics.check_name("cluster", access.cluster)
    own, period = site.nodes.get(node, Node()), timing.period_seconds
    # The default keepalive is just over a heartbeat, so that a healthy node never needs to ping.
    keepalive = own.keepalive_seconds or max(10, (timing.node_heartbeat_ticks(node) + 1) * period)
    settings = {
        "cluster": access.cluster,
        "wifi": access.wifi,
        "wifi_password": access.wifi_password,
        "other_wifi": access.other_wifi,
        "host": access.broker.host,
        "port": access.broker.port,
        "tls": access.broker.tls,
        "flashed": datetime.now(UTC).timetuple()[:3] if access.broker.tls else None,
        "user": access.broker.user,
        "password": access.broker.password,
        "keepalive_seconds": round(min(keepalive, _LONGEST_KEEPALIVE_SECONDS)),
        "topics": {name: topics.reading(access.cluster, name) for name in sensors},
    }
    return settings | ({"update_key": access.update_key.hex()} if access.update_key else {})


def _check_sleep(node: str, timing: Site, sensors: dict[str, Any]) -> None:
    shortest, longest = SLEEP_PERIOD_SECONDS
    if not shortest <= timing.period_seconds <= longest:
        raise MotefuseError(f"Node {node} can sleep only with a period from {shortest} s to a day.")
    if timing.with_default_times().grace_ticks * timing.period_seconds < _SHORTEST_SLEEP_GRACE_SECONDS:
        raise MotefuseError(
            f"Node {node} sleeps, and could be taken for dead while it connects. Raise grace_ticks to at "
            f"least {_SHORTEST_SLEEP_GRACE_SECONDS} s, and train again."
        )
    if any(sensor["driver"] == "pulse" for sensor in sensors.values()):
        raise MotefuseError(
            f"Node {node} counts pulses, which it would miss while asleep. Remove its `sleep`."
        )
    for name, sensor in sensors.items():
        if sensor["driver"] == "digital" and sensor.get("latch", True):
            raise MotefuseError(
                f"Node {node} would miss a change of {name!r} that is over before it wakes. Remove its "
                "`sleep`, or give the sensor `latch = false` if its states always outlast a period."
            )


def authority_der(path: Path | None) -> bytes:
    if path is None:
        raise MotefuseError("A board has no built-in certificate authorities. Give the broker's with --ca.")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        context.load_verify_locations(path)
        (certificate,) = context.get_ca_certs(binary_form=True)
    except (ssl.SSLError, ValueError) as error:
        raise MotefuseError(f"{path} must be a PEM file with exactly one authority's certificate.") from error
    return certificate
