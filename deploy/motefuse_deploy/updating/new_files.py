"""The files that a node is to have after an update: as `flash` would write them, but for its rules."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from motefuse.errors import MotefuseError
from motefuse.mqtt.address import Address
from motefuse.network import Network
from motefuse.site.schema import Node, Site
from motefuse_deploy.flashing import node_files, pins
from motefuse_deploy.flashing.bytecode import compiled_firmware, module_archive, modules_for
from motefuse_deploy.flashing.chips import identify
from motefuse_deploy.updating.conversation import Installed, sha256
from motefuse_node import MODULE_ARCHIVE, flash_files

# The keys of node.json that a site gives.
_OUTPUT_SETTINGS = ("outputs", "site_limits")
_SITE_SETTINGS = (
    "keepalive_seconds",
    "period_ms",
    "sleep",
    "battery",
    "sensors",
    "topics",
    *_OUTPUT_SETTINGS,
)


@dataclass(frozen=True)
class Wiring:
    """A site as `flash` takes it. The paths of its driver files are relative to `folder`."""

    site: Site
    folder: Path
    network: Network | None


@dataclass(frozen=True)
class Changes:
    """What the user has given. Everything else stays as the node has it."""

    wiring: Wiring | None = None
    wifi: Mapping[str, Any] = field(default_factory=dict, repr=False)  # as in node.json
    broker: Address | None = None
    authority: bytes | None = None  # as DER
    password: str | None = field(default=None, repr=False)  # of the node's user at the broker


class NewFiles:
    """Made before the node is called, so that a mistake in the site is found first."""

    def __init__(self, cluster: str, node: str, changes: Changes) -> None:
        self._node, self._changes = node, changes
        self._files = modules_for(compiled_firmware(), on_lorawan=False)
        self._settings: dict[str, Any] = {}
        self._pin_uses: list[pins.PinUse] = []
        if wiring := changes.wiring:
            site, network = wiring.site, wiring.network
            nowhere = node_files.Access(Address("", 0), cluster, "", "")
            image = node_files.node_image(node, site, wiring.folder, network, nowhere)
            flashed = json.loads(image[flash_files.CONFIG])
            self._settings = {key: flashed[key] for key in _SITE_SETTINGS if key in flashed}
            from_site = ("sensor_", flash_files.LIMITS)
            self._files |= {name: image[name] for name in image if name.startswith(from_site)}
            own = site.nodes.get(node, Node())
            if not (network or own.keepalive_seconds):
                del self._settings["keepalive_seconds"]  # its default follows the bundle's heartbeat
            sensors = node_files.node_sensors(node, site, network.site if network else site)
            self._pin_uses = pins.pin_uses(sensors, own.battery) + pins.output_uses(site.node_outputs(node))

    def __call__(self, installed: Installed) -> dict[str, bytes | None]:
        """Return each file's content by its name, or None for one that is to stay as it is."""
        if self._pin_uses:
            pins.check_pins(self._pin_uses, identify(installed.machine))
        old = json.loads(installed.settings)
        settings = json.loads(json.dumps(self._new_settings(old, installed)))
        files: dict[str, bytes | None] = {
            f"{sensor['module']}.py": None for sensor in settings["sensors"].values() if "module" in sensor
        }
        files |= self._files
        files[flash_files.CONFIG] = None if settings == old else node_files.encode_settings(settings)
        files[node_files.MAIN] = node_files.main_file(settings)
        if self._changes.authority:
            files[flash_files.AUTHORITY] = self._changes.authority
        # Only a deep sleep reads the archive, and a Pico W has no room for two copies of everything.
        archive = module_archive()
        if settings["sleep"] and (
            installed.has_deep_sleep or installed.digests.get(MODULE_ARCHIVE) == sha256(archive)
        ):
            files[MODULE_ARCHIVE] = archive
        return files

    def _new_settings(self, old: dict[str, Any], installed: Installed) -> dict[str, Any]:
        changes, settings = self._changes, dict(old)
        if changes.wiring:
            settings = {key: value for key, value in old.items() if key not in _OUTPUT_SETTINGS}
        settings |= self._settings | dict(changes.wifi)
        if broker := changes.broker:
            settings |= {"host": broker.host, "port": broker.port, "tls": broker.tls}
            if broker.user and broker.user != old["user"] and changes.password is None:
                raise MotefuseError(
                    f"Node {self._node} has no password for {broker.user}. Give it with --secrets."
                )
            settings["user"] = broker.user or old["user"]
        if changes.password is not None:
            if not settings["user"]:
                raise MotefuseError(
                    f"Node {self._node} has no user for that password. Name one in --new-broker."
                )
            settings["password"] = changes.password
        present = installed.digests.get(flash_files.AUTHORITY)
        if settings["tls"] and not (changes.authority or present):
            raise MotefuseError(f"Node {self._node} has no authority to check its broker by. Give --new-ca.")
        has_moved = any(settings[key] != old[key] for key in ("host", "port", "tls"))
        if settings["tls"] and (has_moved or (changes.authority and sha256(changes.authority) != present)):
            # A board has no clock, and checks certificates as of this day.
            settings["flashed"] = datetime.now(UTC).timetuple()[:3]
        return settings
