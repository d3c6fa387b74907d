"""What a bundle may ask of the head's LoRaWAN network: whose devices, and at which broker."""

import threading
from collections.abc import Iterable
from pathlib import Path

from motefuse.errors import MotefuseError
from motefuse.mqtt.address import Address
from motefuse.site.lorawan import PASSWORD_VARIABLE
from motefuse.site.schema import Site


class DeviceOwners:
    """The one cluster that each device belongs to. All of a head's threads share it."""

    def __init__(self) -> None:
        self._clusters: dict[str, str] = {}  # by DevEUI
        self._lock = threading.Lock()

    def claim(self, cluster: str, site: Site) -> None:
        with self._lock:
            for dev_eui in (wanted := site.dev_euis()):
                if (owner := self._clusters.get(dev_eui, cluster)) != cluster:
                    raise MotefuseError(
                        f"The clusters {owner} and {cluster} would both have the LoRaWAN device {dev_eui}. "
                        "Give each cluster a bundle with its own dev_eui values."
                    )
            self._clusters |= dict.fromkeys(wanted, cluster)

    def release(self, cluster: str, dev_euis: Iterable[str]) -> None:
        with self._lock:
            for dev_eui in dev_euis:
                if self._clusters.get(dev_eui) == cluster:
                    del self._clusters[dev_eui]


def server_broker(given: Iterable[Site], authority: Path | None) -> Address | None:
    """The network server's broker, if the files on the command line name one. No other file can."""
    addresses = {site.lorawan.address(authority) for site in given if site.lorawan and site.lorawan.broker}
    if len(addresses) > 1:
        raise MotefuseError(
            f"The clusters' [lorawan] tables have different brokers or users, and there is only one "
            f"{PASSWORD_VARIABLE}. Split the clusters between heads."
        )
    return next(iter(addresses), None)


def check_broker(new: Site, given: Site) -> None:
    """Whoever may push must not be able to send the server's password to another host."""
    if new.lorawan and _place(new) != _place(given):
        raise MotefuseError(
            "The bundle's [lorawan] has another broker than the file that the head was started on, or "
            "another server or application at that broker. A push cannot change those. Put them in the "
            f"head's own site file or bundle, set {PASSWORD_VARIABLE} if it is needed, and restart the head."
        )


def _place(site: Site) -> tuple[str, ...]:
    network = site.lorawan
    return (network.broker, network.server, network.application) if network and network.broker else ()
