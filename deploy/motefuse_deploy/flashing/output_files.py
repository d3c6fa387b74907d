"""What a node that has outputs needs on its board: their settings, its hard limits, and main.py's start."""

from collections.abc import Mapping

from motefuse.limits_bundle import limits_bundle
from motefuse.rules import node_rules, rules_for_board
from motefuse.site.default_nodes import with_nodes
from motefuse.site.schema import Site
from motefuse_node.flash_files import OUTPUTS

# This needs none of the firmware, which takes a second to load, and is not whole during a flash.
_SET_PINS = """\
import json, machine

try:
    with open({file!r}) as file:
        saved = json.load(file)
    on = saved["on"]
except Exception:
    saved, on = {{}}, []
for name, output in saved.get("wiring", {flashed!r}).items():
    is_on = output["at_boot"] == "on" or name in on
    machine.Pin(output["pin"], machine.Pin.OUT, value=is_on == output["active_high"])
"""


def code_to_set_pins(settings: Mapping[str, object]) -> str:
    """The first lines of main.py, which put each output in its state for a boot. Rules may bring others."""
    return _SET_PINS.format(file=OUTPUTS, flashed=settings)


def site_limits(node: str, site: Site) -> bytes | None:
    """The rules that `run --site` would give the node, if any of its channels has a hard limit."""
    channels = {name: one for name, one in with_nodes(site).channels.items() if one.node == node}
    if not any(one.has_limits for one in channels.values()):
        return None
    network = limits_bundle(
        Site(period_seconds=site.period_seconds, channels=channels, lorawan=site.lorawan)
    ).network
    return rules_for_board(node, node_rules(network.site, network.rules)[node], has_outputs=True)
