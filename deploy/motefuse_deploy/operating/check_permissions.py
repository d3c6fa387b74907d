"""What a broker lets a user and a head do, found out without changing what the head does."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from motefuse.mqtt import topics
from motefuse_deploy.operating.cluster_state import View
from motefuse_deploy.operating.connection import ANSWER_SECONDS, Connection
from motefuse_node.config import OFFLINE

_PROBE = "-doctor-"  # in place of a node's or a head's name
_ECHO_SECONDS, _ANSWER_SECONDS = 1.0, 5.0
ACCESS_LIST = "Allow it in the broker's access list; `motefuse provision` writes one."


class Finding(NamedTuple):
    well: bool
    text: str


def _may_publish(connection: Connection, forbidden: list[str], topic: str, payload: bytes = b"{}") -> bool:
    """Nothing that is sent is retained, or changes what a head does."""
    forbidden.clear()
    connection.link.publish(topic, payload, retain=False)
    return connection.wait(lambda: connection.link.flushed, ANSWER_SECONDS) and not forbidden


def _unheard(connection: Connection, expected: list[str]) -> list[str]:
    connection.wait(lambda: connection.latest.keys() >= set(expected), _ECHO_SECONDS)
    return [topic for topic in expected if topic not in connection.latest]


def permissions(connection: Connection, view: View, forbidden: list[str]) -> Iterator[Finding]:
    cluster = view.cluster
    answers = _may_publish(connection, forbidden, topics.answer(cluster))
    connection.link.subscribe([topics.answer(cluster)])
    operates = _may_publish(connection, forbidden, topics.request(cluster, "status"))
    yield Finding(
        True, f"This user may {'' if operates else 'not '}pause, acknowledge, label and push for {cluster}."
    )
    if head_name := view.online_head:
        yield from _live_head(connection, view, head_name, operates)
        return
    if operates and not answers:
        return
    # With no head alive, the user is taken for the head's. What it would say of itself is then true.
    unknown = msgspec.json.encode(
        {"decision": "unknown", "probability": None, "seq": None, "because": [], "missing": []}
    )
    probes = {
        topics.decision(cluster): unknown,
        topics.rules(cluster, _PROBE): b"",
        topics.head_status(_PROBE): OFFLINE,
    }
    refused = [
        topic for topic, payload in probes.items() if not _may_publish(connection, forbidden, topic, payload)
    ]
    if len(refused) == len(probes):
        yield Finding(
            False,
            f"The broker forbids this user to publish to {topics.decision(cluster)} or a head's other "
            f"topics. If it is meant for the head: {ACCESS_LIST}",
        )
        return
    for topic in refused + [topics.answer(cluster)] * (not answers):
        yield Finding(
            False,
            f"The broker forbids this user to publish to {topic.replace(_PROBE, '+')}, as a head must. "
            f"{ACCESS_LIST}",
        )
    # A broker grants a forbidden subscription and sends nothing, so only an echo shows that reading is
    # allowed.
    connection.link.subscribe([topics.report(cluster, _PROBE)])
    echoes = [topics.decision(cluster)] * (topics.decision(cluster) not in refused)
    echoes += [
        topic for topic in [topics.report(cluster, _PROBE)] if _may_publish(connection, forbidden, topic)
    ]
    for topic in _unheard(connection, echoes):
        yield Finding(
            False,
            f"The broker forbids this user to read {topic.replace(_PROBE, '+')}, as a head must. "
            f"{ACCESS_LIST}",
        )


def _live_head(connection: Connection, view: View, name: str, operates: bool) -> Iterator[Finding]:
    """Its own permissions show only in what comes of them."""
    cluster, expected = view.cluster, [topics.decision(view.cluster)]
    if operates and view.status and view.status.discovery:
        expected.append(view.status.discovery)
        connection.link.subscribe(expected[-1:])
    for topic in _unheard(connection, expected):
        yield Finding(
            False,
            f"The head {name} is online, but the broker forbids it to publish to {topic}, or this user to "
            f"read that. {ACCESS_LIST}",
        )
    if operates and not connection.wait(
        lambda: b'"result"' in connection.latest.get(topics.answer(cluster), b""), _ANSWER_SECONDS
    ):
        yield Finding(
            False,
            f"The head {name} does not answer. The broker forbids it to read {topics.request(cluster, '+')} "
            f"or to publish to {topics.answer(cluster)}, or this user to read that. {ACCESS_LIST}",
        )
