"""Which changes to a site's LoRaWAN settings reach a node only when it is flashed."""

from motefuse.lorawan.regions import REGIONS
from motefuse.site.lorawan import plain_eui
from motefuse.site.schema import Site


def radio_changes(old: Site, new: Site, node: str) -> list[str]:
    """Each is a phrase, such as "its region"."""
    before, after = _flashed(old, node), _flashed(new, node)
    if bool(before) != bool(after):
        return ["its move to LoRaWAN" if after else "its move to Wi-Fi"]
    return [f"its {key}" for key in before if before[key] != after[key]]


def _flashed(site: Site, node: str) -> dict[str, object]:
    if not (site.lorawan and (modem := site.modems().get(node))):
        return {}
    return {
        "dev_eui": modem.eui,
        "join_eui": plain_eui(modem.join_eui),
        "modem's pins": (modem.tx, modem.rx),
        "region": site.lorawan.region,
        "sub_band": site.lorawan.sub_band if REGIONS[site.lorawan.region].has_sub_bands else None,
        "spreading_factor": site.lorawan.spreading_factor_of(modem),
    }
