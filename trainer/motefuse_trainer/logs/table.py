"""`Table`, a file's columns before they are interpreted, and the matching of column names."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache

import polars as pl

from motefuse.errors import MotefuseError, suggest
from motefuse_trainer.logs.size_limits import MAX_CELLS, MAX_ROWS

_SAMPLE_PLACES = 10
_KEPT_NAMES = 4096  # each step of reading looks at every column's name


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    frame: pl.DataFrame
    lines: pl.Series  # each row's line in the file, for messages
    units: dict[str, str] = field(default_factory=dict)
    separator: str = ""
    notes: list[str] = field(
        default_factory=list
    )  # messages for the user, which each step of reading adds to
    left_out: dict[str, str] = field(default_factory=dict)  # for each column that is not a channel, why not

    @classmethod
    def of(cls, name: str, frame: pl.DataFrame, first_line: int = 1) -> "Table":
        check_size(name, *frame.shape)
        # polars takes a name of the form ^...$ for a regular expression. A trailing space prevents that.
        frame.columns = [
            f"{column} " if re.fullmatch(r"\^.*\$", column) else column for column in frame.columns
        ]
        return cls(
            name, frame, pl.int_range(first_line, first_line + len(frame), dtype=pl.UInt32, eager=True)
        )

    def column(self, wanted: str) -> pl.Series:
        if (found := match_name(wanted, self.frame.columns)) is None:
            raise MotefuseError(
                f"{self.name} has no column {wanted!r}. {suggest(wanted, self.frame.columns)}"
            )
        return self.frame.get_column(found)

    def keep(self, rows: pl.Series) -> "Table":
        """The table with only the rows for which `rows` is true."""
        return (
            self
            if rows.all()
            else replace(self, frame=self.frame.filter(rows), lines=self.lines.filter(rows))
        )

    def in_one_piece(self) -> "Table":
        """The table, ready for many gathers of rows. Each would otherwise first copy a whole column."""
        return replace(self, frame=self.frame.rechunk(), lines=self.lines.rechunk())

    def without_empty_rows(self) -> "Table":
        if not all(column.has_nulls() for column in self.frame):
            return self
        return self.keep(self.frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series())

    def location(self, row: int) -> str:
        """The file and line of a row, for a message."""
        return f"{self.name}, line {self.lines[int(row)]}"


def check_size(name: str, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise MotefuseError(
            f"{name} has {rows:,} rows of {columns:,} columns. The limits are {MAX_ROWS:,} rows and "
            f"{MAX_CELLS:,} cells, so split it."
        )


def match_name(wanted: str, names: Iterable[str]) -> str | None:
    """Find `wanted` among `names`, or else the only name that differs just in case and spacing."""
    names = list(names)
    if wanted in names:
        return wanted
    alike = [name for name in names if normalize_name(name) == normalize_name(wanted)]
    return alike[0] if len(alike) == 1 else None


@lru_cache(_KEPT_NAMES)
def normalize_name(name: str) -> str:
    return re.sub(r"[\s_]+", "", name.casefold())


def name_words(name: str) -> list[str]:
    """Split a name into lower-case words: `TagName (raw)` gives tag, name and raw."""
    return re.findall(r"[^\W\d_]+|#", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).casefold())


def sample(column: pl.Series, size: int = 200) -> pl.Series:
    """About `size` cells that are not null, taken from evenly spaced places in the column."""
    # Slices cost nothing, where gathering rows would first copy the column into one piece.
    starts = range(0, len(column) + 1, max(len(column), size) // _SAMPLE_PLACES + 1)
    spread = pl.concat([column.slice(start, size // _SAMPLE_PLACES + 1) for start in starts]).drop_nulls()
    if 4 * len(spread) >= min(size, len(column)):
        return spread
    present = column.drop_nulls()
    return present.gather_every(len(present) // size + 1)
