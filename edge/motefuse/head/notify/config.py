"""The file that `run --notify` reads, and the fields of a notice."""

import re
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta

from motefuse.errors import MotefuseError
from motefuse.files.toml import Section, convert_section, read_toml

Interval = Annotated[float, Meta(ge=1, le=1e9)]


class Notice(msgspec.Struct, frozen=True):
    kind: str  # alarm, unknown, summary or test
    cluster: str
    head: str
    time: datetime  # since when
    text: str
    channels: list[str] = []  # those that weighed most, or that are missing
    alarm: int | None = None  # its number
    repeat: bool = False


class Summary(Notice, frozen=True):
    """A notice that stands for others. Any other notice reads as one with these fields empty."""

    counts: dict[str, int] = {}  # by kind
    clusters: list[str] = []


class Webhook(Section, frozen=True):
    url: str
    format: Literal["json", "text"] = "json"
    headers: dict[str, str] = {}

    def __post_init__(self) -> None:
        _check_url(self.url)
        if not all(
            re.fullmatch(r"[A-Za-z0-9_-]+: [ -~]*", f"{name}: {value}")
            for name, value in self.headers.items()
        ):
            raise ValueError("a header must be one line of ASCII")

    @property
    def host(self) -> str:
        """The part of the URL that may be logged. The rest is often a secret."""
        return urlsplit(self.url).netloc


class Notifications(Section, frozen=True):
    webhooks: Annotated[list[Webhook], Meta(max_length=16)] = []
    repeat_seconds: Interval = 900.0
    unknown_seconds: Interval = 600.0
    ping_url: str = ""
    ping_seconds: Interval = 60.0

    def __post_init__(self) -> None:
        if self.ping_url:
            _check_url(self.ping_url)


def _check_url(url: str) -> None:
    """The error does not quote the URL, which may be a secret."""
    match = re.fullmatch(r"https?://([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(?::(\d{1,5}))?([/?][!-~]*)?", url)
    if not match or not 0 < int(match[2] or 1) <= 65_535:
        raise ValueError(
            "write a URL as https://HOST:PORT/PATH, with no spaces, and any login in an Authorization header"
        )


def load_notifications(path: Path) -> Notifications:
    if isinstance((document := read_toml(path)).get("webhooks"), dict):
        raise MotefuseError(f"{path}: write [[webhooks]], with two brackets, above each one.")
    found = convert_section(document, Notifications, str(path))
    if not (found.webhooks or found.ping_url):
        raise MotefuseError(
            f"{path} names nobody to notify. Add a [[webhooks]] table with a url, or ping_url."
        )
    return found
