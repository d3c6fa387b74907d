"""What a user can say about how to read their logs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from motefuse.errors import MotefuseError

DateOrder = Literal["ymd", "dmy", "mdy"]


@dataclass(frozen=True)
class LogOptions:
    """Each field is the command-line flag of the same name."""

    label: str | None = None
    ignore: tuple[str, ...] = ()
    events: Path | None = None
    exclude: Path | None = None
    time: str | None = None
    timezone: str | None = None
    date_order: DateOrder | None = None
    decimal: Literal[".", ","] | None = None
    repeats: Literal["first", "last"] | None = None
    sheet: str | None = None
    from_cluster: str | None = None
    merge: bool = False

    def __post_init__(self) -> None:
        if self.label and self.events:
            raise MotefuseError("Give the labels once: as a column with --label, or as a file with --events.")
        if self.timezone is not None:
            try:
                ZoneInfo(self.timezone)
            except (ZoneInfoNotFoundError, ValueError, OSError) as error:
                raise MotefuseError(
                    f"{self.timezone!r} is not a time zone. Write a name such as Europe/Berlin or UTC."
                ) from error
