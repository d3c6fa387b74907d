"""Every MQTT topic's name, to publish on and to recognise."""

import re
from collections.abc import Mapping
from urllib.parse import quote, unquote

from motefuse.errors import MotefuseError
from motefuse.site import TOPIC_NAME
from motefuse_node.config import REPORT, ROOT_TOPIC, RULES, STATUS, node_topic

READING, DECISION = "reading", "decision"
_HEADS = "head"
# MQTT forbids wildcards and control characters in a topic. A '/' only adds a level.
_ESCAPED = re.compile(r"[%+#\x00-\x1f\x7f-\x9f]")


def report(cluster: str, node: str) -> str:
    return node_topic(cluster, node, REPORT)


def node_status(cluster: str, node: str) -> str:
    return node_topic(cluster, node, STATUS)


def rules(cluster: str, node: str) -> str:
    return node_topic(cluster, node, RULES)


def reading(cluster: str, channel: str) -> str:
    return f"{ROOT_TOPIC}/{cluster}/{READING}/{_ESCAPED.sub(lambda match: quote(match[0]), channel)}"


def decision(cluster: str) -> str:
    return f"{ROOT_TOPIC}/{cluster}/{DECISION}"


def head_status(name: str) -> str:
    return f"{ROOT_TOPIC}/{_HEADS}/{name}/{STATUS}"


def inputs(cluster: str) -> list[str]:
    """The filters for all that a head hears of a cluster. Decisions show a rival head."""
    return [
        report(cluster, "+"),
        node_status(cluster, "+"),
        f"{ROOT_TOPIC}/{cluster}/{READING}/#",
        decision(cluster),
    ]


def parse_input(topic: str) -> tuple[str, str, str]:
    """For a topic that matches `inputs`: the cluster; its kind; and the node or channel."""
    levels = topic.split("/", 4)
    if levels[2] in (READING, DECISION):
        return levels[1], levels[2], "/".join(levels[3:])
    return levels[1], levels[4], levels[3]


def find_channel(written: str, positions: Mapping[str, int]) -> int | None:
    """The channel that a reading's topic names. A '%' that starts no escape may be left as it is."""
    return positions.get(unquote(written), positions.get(written))


def check_name(kind: str, name: str) -> None:
    if not TOPIC_NAME.fullmatch(name):
        raise MotefuseError(
            f"The {kind} name {name!r} cannot go in a topic. Use up to 64 letters, digits, '-' or '_'."
        )
    if kind == "cluster" and name == _HEADS:
        raise MotefuseError(f"The topics under {ROOT_TOPIC}/{_HEADS} are the heads' own. Rename the cluster.")
