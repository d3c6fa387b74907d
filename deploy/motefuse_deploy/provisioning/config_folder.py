"""Write the folder of certificates, passwords and configuration for the `provision` command.

A later run on the same folder keeps the existing keys and passwords.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from motefuse.errors import MotefuseError, suggest
from motefuse.files.atomic import write_atomically, write_secret
from motefuse.mqtt import topics
from motefuse.mqtt.address import PASSWORD_VARIABLE, Address
from motefuse.site import lorawan
from motefuse.site.schema import Site
from motefuse_deploy.provisioning import users
from motefuse_deploy.provisioning.certificates import (
    broker_hosts,
    ensure_certificates,
    ensure_web_certificate,
)
from motefuse_deploy.provisioning.own_address import find_own_address, is_own
from motefuse_deploy.provisioning.record import (
    Record,
    ensure_password,
    make_folder,
    read_password,
    read_record,
    secret_path,
    shortened,
    write_record,
)
from motefuse_deploy.provisioning.templates import fill

_HOST = re.compile(r"[A-Za-z0-9.:_-]{1,253}")
_PLAIN_PATH = re.compile(r"/[A-Za-z0-9./_-]*")


@dataclass(frozen=True)
class Placement:
    """Where the broker, the head and the web page will run."""

    hosts: Sequence[str]  # the broker's names and addresses; clients use the first. It may be empty
    # For the next four, None keeps the value from the last run.
    port: int | None
    web_port: int | None
    bind: str | None
    install_dir: str | None  # where the files will be on the head
    source: Path  # the site file or bundle
    collecting: bool  # the head starts on site.toml, as there is no bundle yet


def provision(
    folder: Path,
    site: Site,
    placement: Placement,
    clusters: Sequence[str],
    revoke: Sequence[str],
    restore: Sequence[str],
) -> list[str]:
    """Create or update the folder, and return the users that got a new password.

    The site's path, the host, clusters, revoked nodes, ports, bind address and install folder are remembered.
    """
    if not site.channels:
        raise MotefuseError(
            "The site lists no channels, so no node could use the broker. Add them, or give a bundle."
        )
    _check(placement, clusters)
    record = read_record(folder)
    _choose_host(record, folder, placement.hosts)
    record.site = shortened(placement.source, folder.resolve().parent).as_posix()
    for key in ("port", "web_port", "bind", "install_dir"):
        setattr(record, key, getattr(placement, key) or getattr(record, key))
    installed = PurePosixPath(record.install_dir)
    record.clusters = list(dict.fromkeys([*record.clusters, *clusters])) or ["main"]
    allowed = users.permissions(site, record.clusters)
    # A node that has left the site still has its password, which would work again if its name came back.
    known = sorted({*allowed, *record.revoked, *(path.stem for path in (folder / "secrets").glob("*.toml"))})
    record.revoked = sorted((set(record.revoked) | _users(revoke, known)) - _users(restore, known))

    make_folder(folder)
    users.check_case(folder, allowed)
    ensure_certificates(folder, placement.hosts or [record.host])
    write_record(folder, record)
    web_hosts = ensure_web_certificate(folder)
    passwords, fresh = {}, []
    for user in record.revoked:
        allowed.pop(user, None)
        secret_path(folder, user).unlink(missing_ok=True)
    for user in allowed:
        if ensure_password(folder, user):
            fresh.append(user)
        passwords[user] = read_password(folder, user)
    write_secret(
        folder / "passwords", "".join(users.password_line(*each) for each in passwords.items()).encode()
    )
    write_secret(folder / "acl", users.access_list(allowed).encode())
    write_secret(folder / "head.env", f"{PASSWORD_VARIABLE}={passwords[users.HEAD]}\n".encode())
    _write_server_password(folder, site)
    values = {
        "folder": installed,
        "source": f"--site {installed}/site.toml" if placement.collecting else installed / "site.mfb",
        "port": record.port,
        "bind": record.bind,
        "broker": f"mqtts://{users.HEAD}@{Address(record.host, record.port)}",
        "web_broker": f"mqtts://{Address(record.host, record.port)}",
        "web_port": record.web_port,
        "web_hosts": " ".join(f"--host {host}" for host in web_hosts),
        "clusters": " ".join(f"--cluster {cluster}" for cluster in record.clusters),
    }
    for name in ("mosquitto.conf", "motefuse-broker.service", "motefuse.service", "motefuse-web.service"):
        write_atomically(folder / name, fill(name, values).encode())
    return fresh


def _write_server_password(folder: Path, site: Site) -> None:
    """Keep the password of a network server's own broker for the head's unit, if it is given."""
    if site.lorawan and site.lorawan.broker and (password := os.environ.get(lorawan.PASSWORD_VARIABLE)):
        quoted = re.sub(r'["$`\\]', r"\\\g<0>", password)  # as systemd reads it between double quotes
        write_secret(folder / "lorawan.env", f'{lorawan.PASSWORD_VARIABLE}="{quoted}"\n'.encode())


def _choose_host(record: Record, folder: Path, given: Sequence[str]) -> None:
    """A host that was given stays until another is. One that was found stays while this machine has it."""
    if given:
        record.host, record.host_was_found = given[0], False
    elif not record.host and (earlier := broker_hosts(folder)):
        record.host = earlier[0]  # the first release kept it only in the certificate
    elif not record.host or (record.host_was_found and not is_own(record.host)):
        record.host, record.host_was_found = find_own_address(), True


def _check(placement: Placement, clusters: Sequence[str]) -> None:
    for cluster in clusters:
        topics.check_name("cluster", cluster)
    for host in (*placement.hosts, *filter(None, [placement.bind])):
        if host.count(":") == 1:
            raise MotefuseError(f"{host!r} has a port in it. Give that with --port.")
        if not _HOST.fullmatch(host):
            raise MotefuseError(f"{host!r} is not a host's name or address.")
    if not _PLAIN_PATH.fullmatch(placement.install_dir or "/"):
        raise MotefuseError("--install-dir must be an absolute path of letters, digits, '.', '-' and '_'.")


def _users(nodes: Sequence[str], every_user: Sequence[str]) -> set[str]:
    """Return the broker's users for these nodes.

    NODE means the node of that name in every cluster, and CLUSTER.NODE means it in one cluster.
    """
    found, of_nodes = set(), [user for user in every_user if user.startswith("node.")]
    for node in nodes:
        if not (own := {user for user in of_nodes if user.endswith(f".{node}")}):
            known = [user.removeprefix("node.") for user in of_nodes]
            raise MotefuseError(f"There is no node {node!r}. {suggest(node, known)}")
        found |= own
    return found
