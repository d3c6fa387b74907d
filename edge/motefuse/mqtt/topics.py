"""Every MQTT topic's name, to publish on and to recognise."""

import re
from collections.abc import Container, Iterable
from itertools import chain
from urllib.parse import quote, unquote

from motefuse.errors import MotefuseError
from motefuse.site.channel import TOPIC_NAME
from motefuse_node.config import (
    REPORT,
    ROOT_TOPIC,
    RULES,
    STATUS,
    UPDATE,
    UPDATE_ANSWER,
    UPLOAD,
    node_topic,
    record_topic,
)

READING, DECISION, REQUEST, VALUES = "reading", "decision", "request", "values"
READER_VERBS = ("status", "history", "alarms")  # the requests that a reader may make
_HEADS = "head"
# MQTT forbids wildcards and control characters in a topic. A '/' only adds a level.
_ESCAPED = re.compile(r"[%+#\x00-\x1f\x7f-\x9f]")


def report(cluster: str, node: str) -> str:
    return node_topic(cluster, node, REPORT)


def node_status(cluster: str, node: str) -> str:
    return node_topic(cluster, node, STATUS)


def upload(cluster: str, node: str) -> str:
    return node_topic(cluster, node, UPLOAD)


def rules(cluster: str, node: str) -> str:
    return node_topic(cluster, node, RULES)


def update(cluster: str, node: str) -> str:
    return node_topic(cluster, node, UPDATE)


def update_answer(cluster: str, node: str) -> str:
    return node_topic(cluster, node, UPDATE_ANSWER)


def reading(cluster: str, channel: str) -> str:
    return f"{ROOT_TOPIC}/{cluster}/{READING}/{_ESCAPED.sub(lambda match: quote(match[0]), channel)}"


def decision(cluster: str) -> str:
    return f"{ROOT_TOPIC}/{cluster}/{DECISION}"


def status(cluster: str) -> str:
    return f"{ROOT_TOPIC}/{cluster}/{STATUS}"


def values(cluster: str) -> str:
    return f"{ROOT_TOPIC}/{cluster}/{VALUES}"


def request(cluster: str, verb: str) -> str:
    return f"{ROOT_TOPIC}/{cluster}/{REQUEST}/{verb}"


def answer(cluster: str) -> str:
    return f"{ROOT_TOPIC}/{cluster}/answer"


def reader_answer(cluster: str) -> str:
    """The answers to `READER_VERBS` come here as well as on `answer`, which a reader may not read."""
    return f"{answer(cluster)}/reader"


def head_status(name: str) -> str:
    return f"{ROOT_TOPIC}/{_HEADS}/{name}/{STATUS}"


def name_claims(name: str) -> str:
    """It has the form of a head's status, which access lists allow. No head's name has a dot."""
    return head_status(f"{name}.claim")


def bundle_trace(cluster: str) -> str:
    """Which bundle a cluster last ran. Like `name_claims`, it has a form that access lists allow."""
    return head_status(f"{cluster}.bundle")


def inputs(cluster: str) -> list[str]:
    """The filters to which a head subscribes for a cluster.

    It reads decisions to notice another head, and values to take up those of its last run.
    """
    return [
        report(cluster, "+"),
        node_status(cluster, "+"),
        upload(cluster, "+"),
        f"{ROOT_TOPIC}/{cluster}/{READING}/#",
        request(cluster, "+"),
        decision(cluster),
        values(cluster),
    ]


def outputs(cluster: str) -> list[str]:
    """All that a head publishes of a cluster."""
    answers = [answer(cluster), reader_answer(cluster)]
    return [
        decision(cluster),
        status(cluster),
        values(cluster),
        *answers,
        record_topic(cluster),
        rules(cluster, "+"),
    ]


def watched(clusters: Iterable[str]) -> list[str]:
    """The retained topics that show how some clusters are doing."""
    own = [
        (decision(one), status(one), values(one), node_status(one, "+")) for one in dict.fromkeys(clusters)
    ]
    return [*chain(*own), head_status("+")]


def parse_input(topic: str) -> tuple[str, str, str] | None:
    """The cluster; the kind of input; and the node, channel or verb. None for another program's topic."""
    levels = topic.split("/", 4)
    if levels[0] != ROOT_TOPIC or len(levels) < 3:
        return None
    if levels[2] == "node" and len(levels) == 5:
        return levels[1], levels[4], levels[3]
    return levels[1], levels[2], "/".join(levels[3:])


def find_channel(written: str, names: Container[str]) -> str | None:
    """The channel that a reading's topic names. A '%' that starts no escape may be left as it is."""
    return next((name for name in (unquote(written), written) if name in names), None)


def check_name(kind: str, name: str) -> None:
    if not TOPIC_NAME.fullmatch(name):
        raise MotefuseError(
            f"The {kind} name {name!r} cannot go in a topic. Use up to 64 letters, digits, '-' or '_'."
        )
    if kind == "cluster" and name == _HEADS:
        raise MotefuseError(f"The topics under {ROOT_TOPIC}/{_HEADS} are the heads' own. Rename the cluster.")
