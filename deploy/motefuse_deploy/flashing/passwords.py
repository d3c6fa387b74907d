"""Get a node's passwords from a file, the environment or a prompt.

There is no flag for a password, because other users of the machine can see a command line.
"""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import click
import msgspec

from motefuse.errors import MotefuseError
from motefuse.mqtt.address import PASSWORD_VARIABLE, Address

WIFI_VARIABLE = "MOTEFUSE_WIFI_PASSWORD"
APP_KEY_VARIABLE = "MOTEFUSE_APP_KEY"


class _Secrets(msgspec.Struct, forbid_unknown_fields=True):
    wifi_password: str | None = None
    wifi_passwords: dict[str, str] = {}  # by the network's name
    password: str | None = None
    app_key: str | None = None


def read_secrets(file: Path | None) -> _Secrets:
    try:
        return msgspec.toml.decode(file.read_text("utf-8-sig"), type=_Secrets) if file else _Secrets()
    except ValueError:
        # The parser's own message could quote a password.
        raise MotefuseError(
            f'{file} must be TOML with only wifi_password = "...", password = "...", app_key = "..." and, '
            'for several networks, wifi_passwords = { NAME = "..." }.'
        ) from None


def find_passwords(
    file: Path | None, wifi: Sequence[str], broker: Address
) -> tuple[list[tuple[str, str]], str | None]:
    """Return each Wi-Fi network with its password, and the broker's password if `broker` has a user."""
    if len(set(wifi)) < len(wifi):
        raise MotefuseError("--wifi names a network twice. Access points that share a name are one network.")
    given = read_secrets(file)
    user, password = broker.user, broker.password if given.password is None else given.password
    networks = []
    for number, name in enumerate(wifi, 1):
        own = given.wifi_passwords.get(name, given.wifi_password if number == 1 else None)
        variable = WIFI_VARIABLE if number == 1 else f"{WIFI_VARIABLE}_{number}"
        networks.append((name, _find(own, variable, "password", f"the Wi-Fi network {name}")))
    return networks, user and _find(password, PASSWORD_VARIABLE, "password", f"the broker's user {user}")


def find_app_key(file: Path | None, node: str) -> str:
    """Return a LoRaWAN node's key as 32 hex digits, however the server's console spaced it."""
    written = _find(read_secrets(file).app_key, APP_KEY_VARIABLE, "AppKey", f"node {node}")
    if not re.fullmatch(r"[0-9a-f]{32}", key := re.sub(r"[\s:-]", "", written).lower().removeprefix("0x")):
        raise MotefuseError(
            f"The AppKey for node {node} must be 32 hexadecimal digits, as the network server shows them."
        )
    if len(set(key)) == 1:
        raise MotefuseError(
            f"The AppKey for node {node} is one digit repeated, which anyone can guess. Have the network "
            "server generate one."
        )
    return key


def _find(given: str | None, variable: str, secret: str, whose: str) -> str:
    if (found := os.environ.get(variable) if given is None else given) is not None:
        return found
    if not sys.stdin.isatty():
        raise MotefuseError(
            f"There is no {secret} for {whose}. Set {variable}, or give a file with --secrets."
        )
    question = f"{secret[0].upper()}{secret[1:]} for {whose}"
    return str(click.prompt(question, default="", show_default=False, hide_input=True, err=True))
