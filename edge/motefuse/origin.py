"""What a bundle was made from, so that it can be made again with more data."""

from typing import Any

from msgspec import Struct

from motefuse.site import Site


class UsedLog(Struct, frozen=True):
    path: str | None  # as it was given; None for a dataframe
    digest: str  # of the file's content then


class Origin(Struct, frozen=True, kw_only=True, omit_defaults=True):
    logs: tuple[UsedLog, ...] = ()
    until: int | None = None  # the last time that it was fitted to, in microseconds, if its logs have dates
    options: dict[str, Any] = {}  # how the logs were read
    choices: dict[str, Any] = {}  # `train`'s other flags
    site: Site | None = None  # as the user wrote it, where nothing was trained
