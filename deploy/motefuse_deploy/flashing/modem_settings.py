"""What a node on LoRaWAN needs to know of its modem."""

import math
from typing import Any

from motefuse.lorawan.regions import FRAME_BYTES, REGIONS, airtime_seconds
from motefuse.site.lorawan import plain_eui
from motefuse.site.schema import Site

_JOIN_BYTES = 23


def modem_settings(site: Site, node: str, app_key: str) -> dict[str, Any]:
    """The settings of `motefuse_node.lorawan.rui3`, which node.json has under `lorawan`."""
    network, modem = site.lorawan, site.modems()[node]
    assert network is not None
    region = REGIONS[network.region]
    join_factor = region.join_spreading_factor or network.spreading_factor_of(modem)
    return {
        "tx": modem.tx,
        "rx": modem.rx,
        "region": network.region,
        "sub_band": network.sub_band if region.has_sub_bands else None,
        "data_rate": network.data_rate(modem).number,
        "join_airtime_ms": math.ceil(1000 * airtime_seconds(_JOIN_BYTES - FRAME_BYTES, join_factor)),
        "dev_eui": modem.eui,
        "join_eui": plain_eui(modem.join_eui),
        "app_key": app_key,
        "low_power": site.nodes[node].sleep,
    }
