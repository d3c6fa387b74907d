"""Giving a node to each channel for which the site file names none."""

import re
import unicodedata

from msgspec.structs import replace

from motefuse.errors import MotefuseError
from motefuse.site.channel import TOPIC_NAME, Channel
from motefuse.site.schema import Site


def node_name(channel: str, taken: set[str]) -> str:
    """A node name for a channel that has none: valid in a topic, and not one of those `taken`."""
    plain = unicodedata.normalize("NFKD", channel).encode("ascii", "ignore").decode()
    stem = channel if TOPIC_NAME.fullmatch(channel) else re.sub(r"[^A-Za-z0-9_-]+", "_", plain).strip("_")
    name, number = stem[:64] or "node", 1
    while name in taken:
        number += 1
        name = f"{stem[:56] or 'node'}_{number}"
    return name


def with_nodes(site: Site) -> Site:
    """The site, with a node of its own for each channel that has none. A sum is on its first input's node."""
    taken, channels = {channel.node for channel in site.channels.values()}, dict(site.channels)
    for name, channel in site.measured_channels().items():
        taken.add(node := channel.node or node_name(name, taken))
        channels[name] = replace(channel, node=node)
    for name, channel in site.channels.items():
        if channel.sum:
            channels[name] = replace(channel, node=_node_of_sum(name, channels))
    return replace(site, channels=channels)


def _node_of_sum(name: str, channels: dict[str, Channel]) -> str:
    inputs = {each: channels[each] for each in channels[name].sum}
    nodes = list(dict.fromkeys(one.node for one in inputs.values()))
    foreign = [one.is_foreign for one in inputs.values()]
    if not all(foreign) and (any(foreign) or len(nodes) > 1):
        raise MotefuseError(
            f"The inputs of the sum {name!r} never meet, because a node does not send every reading. Give "
            f"{', '.join(inputs)} the same `node`, or give each a `source`."
        )
    if channels[name].node not in ("", nodes[0]):
        raise MotefuseError(f"The sum {name!r} belongs with its inputs, on {nodes[0]}. Remove its `node`.")
    for each, one in inputs.items():
        if not one.is_level:
            raise MotefuseError(
                f"The sum {name!r} can add only levels, and the kind of {each!r} is {one.kind}. If that is "
                'wrong, give it kind = "level".'
            )
    return nodes[0]
