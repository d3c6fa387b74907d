"""The broker's users: their names, their passwords, and the topics that each may read and write."""

import hashlib
import secrets
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from motefuse.errors import MotefuseError
from motefuse.head.integrations.home_assistant import HomeAssistant
from motefuse.head.lorawan.servers import server_of
from motefuse.mqtt import topics
from motefuse.site.default_nodes import with_nodes
from motefuse.site.schema import Site
from motefuse.site.sources import Statestream
from motefuse_node.config import record_topic

HEAD, READER, OPERATOR, SENSORS, FEEDER = "head", "reader", "operator", "sensors", "feeder"
NETWORK_SERVER = "lorawan"
RELOAD = "sudo systemctl reload motefuse-broker"  # has a Pi's broker take up a change of users
_HOME = HomeAssistant("problem")
_HASH_ROUNDS = 101  # mosquitto's default; so few are safe because the passwords are long and random


def node_user(cluster: str, node: str) -> str:
    return f"node.{cluster}.{node}"


def permissions(site: Site, clusters: Sequence[str]) -> dict[str, list[str]]:
    """Return the lines of mosquitto's access list for each user."""
    watching = [f"read {topic}" for topic in topics.watched(["+"])]
    head = [f"readwrite {topics.head_status('+')}", f"read {_HOME.birth_topic}", f"read {topics.status('+')}"]
    watching.append(f"read {topics.reader_answer('+')}")
    reader = [*watching, *(f"write {topics.request('+', verb)}" for verb in topics.READER_VERBS)]
    operator = [*watching, f"read {topics.answer('+')}", f"write {topics.request('+', '+')}"]
    operator += [f"write {topics.update('+', '+')}", f"read {topics.update_answer('+', '+')}"]
    # Home Assistant logs in as the operator, as its buttons pause and acknowledge.
    operator += [f"read {_HOME.prefix}/#", f"write {_HOME.birth_topic}"]
    users = {HEAD: head, READER: reader, OPERATOR: operator}
    for lower in dict.fromkeys(channel.cluster for channel in site.channels.values() if channel.cluster):
        head.append(f"read {topics.decision(lower)}")
        users[f"bridge.{lower}"] = [f"write {topics.decision(lower)}"]
    for cluster in clusters:
        head += [f"read {topic}" for topic in (*topics.inputs(cluster), topics.rules(cluster, "+"))]
        head += [f"write {topic}" for topic in (*topics.outputs(cluster), _HOME.topic(cluster))]
        for name, channel in with_nodes(site).measured_channels().items():
            for topic in channel.source.route().of(cluster).filters if channel.source else ():
                head.append(f"read {topic}")
                if isinstance(channel.source, Statestream):
                    operator.append(f"write {topic}")
                else:
                    users.setdefault(SENSORS, []).append(f"write {topic}")
            if not channel.is_foreign and channel.node not in site.modems():
                node = channel.node
                users.setdefault(FEEDER, []).append(f"write {topics.reading(cluster, name)}")
                own = [
                    f"write {topic(cluster, node)}"
                    for topic in (topics.report, topics.node_status, topics.upload)
                ]
                own += [f"read {topics.rules(cluster, node)}", f"read {record_topic(cluster)}"]
                users.setdefault(node_user(cluster, node), own).append(
                    f"write {topics.reading(cluster, name)}"
                )
        for node in site.output_nodes():
            users.setdefault(
                node_user(cluster, node),
                [f"write {topics.node_status(cluster, node)}", f"read {topics.rules(cluster, node)}"],
            )
        for node in (name.rpartition(".")[2] for name in users if name.startswith(node_user(cluster, ""))):
            users[node_user(cluster, node)] += [
                f"read {topics.update(cluster, node)}",
                f"write {topics.update_answer(cluster, node)}",
            ]
    for user, lines in _lorawan_permissions(site, clusters).items():
        users.setdefault(user, []).extend(lines)
    return {user: list(dict.fromkeys(lines)) for user, lines in users.items()}


def _lorawan_permissions(site: Site, clusters: Sequence[str]) -> dict[str, list[str]]:
    """A LoRaWAN node has no user. The head publishes its status for it."""
    head = [f"write {topics.node_status(cluster, node)}" for cluster in clusters for node in site.modems()]
    if site.lorawan is None or site.lorawan.broker:
        return {HEAD: head}
    server = server_of(site.lorawan, is_elsewhere=False)
    return {
        HEAD: [*head, f"read {server.uplink_filter}", f"write {server.downlink_filter}"],
        NETWORK_SERVER: [f"write {server.event_filter}", f"read {server.downlink_filter}"],
    }


def access_list(allowed: Mapping[str, Sequence[str]]) -> str:
    return "\n".join(
        f"user {user}\n" + "".join(f"topic {line}\n" for line in lines) for user, lines in allowed.items()
    )


def parse_access_list(text: str) -> dict[str, set[str]]:
    """The reverse of `access_list`. A user may have several sections."""
    allowed: dict[str, set[str]] = {}
    own: set[str] = set()
    for line in text.split("\n"):
        keyword, _, rest = line.partition(" ")
        if keyword == "user":
            own = allowed.setdefault(rest, set())
        elif keyword == "topic":
            own.add(rest)
    return allowed


def check_case(folder: Path, names: Iterable[str]) -> None:
    """Refuse users that would share one password file, as they can on Windows and macOS."""
    if not (folder / "SECRETS").exists():
        return  # this disk tells capital letters from small ones
    by_folded: dict[str, str] = {}
    for name in names:
        if (other := by_folded.setdefault(name.casefold(), name)) != name:
            raise MotefuseError(
                f"The users {other} and {name} differ only in capital letters, so on this disk they would "
                "share a password. Rename one of the nodes or clusters."
            )


def password_line(user: str, password: str) -> str:
    """Return a line of the password file, in the format that `mosquitto_passwd` writes."""
    salt = secrets.token_bytes(12)
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, _HASH_ROUNDS)
    return f"{user}:$7${_HASH_ROUNDS}${b64encode(salt).decode()}${b64encode(digest).decode()}\n"
