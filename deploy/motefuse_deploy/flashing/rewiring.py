"""Check new wiring against the nodes that are to get it with their rules."""

from collections.abc import Mapping

from motefuse.errors import MotefuseError
from motefuse.site.schema import Node, Site
from motefuse.site.sleeping import needs_interrupts
from motefuse.site.wiring import node_wirings
from motefuse_deploy.flashing.chips import identify
from motefuse_deploy.flashing.pins import PinUse, check_pins, modem_uses, output_uses, pin_uses
from motefuse_deploy.operating.cluster_state import NodeStatus


def check_rewiring(new: Site, running: Site, statuses: Mapping[str, NodeStatus | None]) -> list[str]:
    """Raise MotefuseError unless the nodes can take the wiring of `new`. Return notes for the user.

    `new` comes from `motefuse.site.wiring.with_wiring`. `statuses` has each node's, or None if it is away.
    """
    before, notes = node_wirings(running), []
    for node, wiring in node_wirings(new).items():
        if wiring == before.get(node):
            continue
        status = statuses.get(node)
        if status and not status.chip:
            raise MotefuseError(
                f"The firmware of node {node} cannot take new wiring or names with its rules. Upgrade it "
                "with `motefuse flash`, and try again."
            )
        chip = identify(status.chip) if status and status.chip else None
        if uses := _sensor_uses(new, node) + output_uses(new.node_outputs(node)):
            check_pins(uses + modem_uses(new.modems().get(node)), chip)
            if not status:
                notes.append(f"Node {node} is away, so its pins are not checked against its own chip.")
        _check_outputs_apart(node, new, running)
        _check_sleep(node, new)
    notes += [
        f"Node {node} has no channel, and so no rules to bring its new outputs. Send them with `motefuse "
        f"update {node} --site FILE`, or flash it."
        for node in running.output_nodes()
        if node not in new.own_nodes() and new.node_outputs(node) != running.node_outputs(node)
    ]
    return notes


def _sensor_uses(site: Site, node: str) -> list[PinUse]:
    sensors = {name: one.sensor for name, one in site.channels.items() if one.node == node and one.sensor}
    return pin_uses(sensors, site.nodes.get(node, Node()).battery)


def _check_outputs_apart(node: str, new: Site, running: Site) -> None:
    """During a push both sites' sensors are read, so neither may be on a pin that the other drives."""
    for reading, driving in ((new, running), (running, new)):
        driven = {output.pin: name for name, output in driving.node_outputs(node).items()}
        for use in _sensor_uses(reading, node):
            if use.pin in driven:
                raise MotefuseError(
                    f"Pin {use.pin} of node {node} would serve both {use.owner} and the output "
                    f"{driven[use.pin]!r} during the change. Free the pin in one change, and use it "
                    "in the next."
                )


def _check_sleep(node: str, site: Site) -> None:
    for name, channel in site.channels.items():
        if channel.node == node and site.nodes.get(node, Node()).sleep and needs_interrupts(channel.sensor):
            raise MotefuseError(
                f"Node {node} sleeps, so it would miss the pulses or brief changes of {name!r}. A `digital` "
                "sensor can have `latch = false` if its states always outlast a period."
            )
