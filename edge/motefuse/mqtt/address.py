"""Where the broker is, and who the head is to it."""

import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from motefuse.errors import MotefuseError

PASSWORD_VARIABLE = "MOTEFUSE_PASSWORD"
_PORTS = {"mqtt": 1883, "mqtts": 8883}
_FORM = "Write it as mqtt://HOST:PORT, or as mqtts://USER@HOST:PORT for TLS and a user."


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    tls: bool = False
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    authority: Path | None = None  # the certificate to trust, in place of the system's
    advice: str = field(default="", repr=False)  # for a failure to connect, in place of the general advice

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def describe(self) -> str:
        return f"the broker at {self} as {self.user}" if self.user else f"the broker at {self}"

    def tls_context(self) -> ssl.SSLContext | None:
        try:
            return ssl.create_default_context(cafile=self.authority) if self.tls else None
        except ssl.SSLError as error:
            raise MotefuseError(f"{self.authority} must hold an authority's certificate, as PEM.") from error


def parse_address(
    url: str,
    authority: Path | None = None,
    variable: str = PASSWORD_VARIABLE,
    default_user: str | None = None,
) -> Address:
    """Parse a broker's URL. A user's password is in the environment's `variable`.

    No error message repeats the URL, because it might hold a password.
    """
    try:
        parts = urlsplit(url)
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        raise MotefuseError(f"The broker's URL has a wrong host or port. {_FORM}") from None
    if parts.scheme not in _PORTS or not host or port == 0 or parts.path.strip("/") or parts.query:
        raise MotefuseError(f"The broker's URL is not an MQTT address. {_FORM}")
    if parts.password is not None:
        raise MotefuseError(
            f"Other users can see a password in the broker's URL. Put it in {variable} instead."
        )
    if authority and parts.scheme != "mqtts":
        raise MotefuseError("--ca is for TLS, so the broker's URL must start with mqtts://.")
    user = unquote(parts.username) if parts.username else default_user
    password = os.environ.get(variable) if user else None
    return Address(host, port or _PORTS[parts.scheme], parts.scheme == "mqtts", user, password, authority)
