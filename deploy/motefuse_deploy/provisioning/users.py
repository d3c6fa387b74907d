"""Who may use the broker, and on which topics."""

import hashlib
import secrets
from base64 import b64encode
from collections.abc import Sequence

from motefuse.head import topics
from motefuse.site import Site
from motefuse_node.config import ROOT_TOPIC

HEAD, READER = "head", "reader"
_HASH_ROUNDS = 101  # mosquitto's own; the passwords are random, so guessing is no faster for it


def node_user(cluster: str, node: str) -> str:
    return f"node.{cluster}.{node}"


def permissions(site: Site, clusters: Sequence[str]) -> dict[str, list[str]]:
    """Each user's lines of the access list."""
    head = [f"write {topics.head_status('+')}"]
    users = {
        HEAD: head,
        READER: [
            f"read {ROOT_TOPIC}/+/decision",
            f"read {topics.head_status('+')}",
            f"read {topics.node_status('+', '+')}",
        ],
    }
    for lower in dict.fromkeys(channel.cluster for channel in site.channels.values() if channel.cluster):
        head.append(f"read {topics.decision(lower)}")
        users[f"bridge.{lower}"] = [f"write {topics.decision(lower)}"]
    for cluster in clusters:
        head += [f"read {topic}" for topic in topics.inputs(cluster)]
        head += [f"write {topics.decision(cluster)}", f"write {topics.rules(cluster, '+')}"]
        for name, channel in site.channels.items():
            if channel.cluster:
                continue
            topics.check_name("node", node := channel.node or name)
            own = [
                f"write {topics.report(cluster, node)}",
                f"write {topics.node_status(cluster, node)}",
                f"read {topics.rules(cluster, node)}",
            ]
            users.setdefault(node_user(cluster, node), own).append(f"write {topics.reading(cluster, name)}")
    return users


def new_password() -> str:
    return secrets.token_urlsafe(24)


def password_line(user: str, password: str) -> str:
    """As `mosquitto_passwd` writes one."""
    salt = secrets.token_bytes(12)
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, _HASH_ROUNDS)
    return f"{user}:$7${_HASH_ROUNDS}${b64encode(salt).decode()}${b64encode(digest).decode()}\n"
