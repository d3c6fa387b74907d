"""Finding the header among a file's first rows, past any title, preamble or row of units."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import zip_longest

import polars as pl

from motefuse.errors import MotefuseError
from motefuse_trainer.logs.formats.column_names import number_repeats
from motefuse_trainer.logs.formats.unit_rows import find_units, is_unit_row
from motefuse_trainer.logs.table import Table
from motefuse_trainer.logs.times.date_formats import is_time_name, looks_like_time
from motefuse_trainer.logs.times.given_format import TimeFormat

HEAD_ROWS = 400  # the header must be within this many rows of the start
_NUMBER = re.compile(r"[-+\u2212]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
_PLAIN_NUMBER_LINES = re.compile(r"(?:[-+\u2212]?(?:\d[\d.]*+|\.\d++)(?:[eE][-+]?\d++)?\n)++")


@dataclass(frozen=True)
class Header:
    names: list[str]
    units: dict[str, str]
    first_row: int  # the position of the first row of data
    numeric: list[bool]  # whether each column's first cells are all plain numbers
    skipped: int  # the number of title and preamble rows, not counting empty ones

    def table(self, name: str, frame: pl.DataFrame, first_line: int, separator: str = "") -> Table:
        frame.columns = self.names
        notes = [f"Skipped {self.skipped} line(s) of title or preamble."] if self.skipped else []
        return replace(Table.of(name, frame, first_line), units=self.units, separator=separator, notes=notes)


def find_header(name: str, rows: list[list[str]], time_format: str | None) -> Header:
    """Find the column names, their units and the first row of data among a file's first rows."""
    rows = list(map(_with_single_spaces, rows))
    if time_format:
        rows = _with_plain_times(rows, TimeFormat.of(time_format))
    filled = [position for position, row in enumerate(rows) if any(row)]
    if not filled:
        raise MotefuseError(f"{name} is empty.")
    anchor, kind = _find_anchor([rows[position] for position in filled[len(filled) // 2 :]])
    data = [position for position in filled if cell_kind(_cell(rows[position], anchor)) == kind != "text"]
    if not data:
        raise MotefuseError(
            f"{name} has no rows of data. It needs a header, and then rows that each have a time."
        )
    width = Counter(len(rows[position]) for position in data).most_common(1)[0][0]
    titles = [p for p in filled if p < data[len(data) // 2] and _could_name_columns(rows[p], anchor)]
    if not titles:
        raise MotefuseError(f"{name} has no header. Add a first line that names the columns.")
    header = max(titles, key=lambda position: (_header_score(rows[position], width), -position))
    if is_unit_row(rows[header]):
        # Units such as `UTC, °C, °F` can outscore the names beside them.
        beside = [p for p in (header - 1, header + 1) if p in titles and _names_every_column(rows[p], width)]
        header = next(iter(beside), header)
    body = [position for position in data if position > header]
    between = [position for position in filled if header < position < body[0]]
    # A first row whose time is damaged is still data, and gets the same treatment as any other.
    first_row = next((p for p in between if _holds_readings(rows[p])), body[0])
    between = [position for position in between if position < first_row]

    cells = rows[header]
    if len(cells) == width - 1 and _has_row_names([rows[position] for position in body], anchor):
        cells = ["", *cells]
    names = _names(cells)
    above = [rows[position] for position in filled if position < header]
    numeric = list(map(_is_plain_number, zip_longest(*(rows[position] for position in body), fillvalue="")))
    return Header(
        names,
        find_units(names, above, [rows[position] for position in between]),
        first_row,
        (numeric + [False] * len(names))[: len(names)],
        filled.index(header) + max(0, len(between) - 1),
    )


def _with_single_spaces(row: list[str]) -> list[str]:
    """The row with no padding in its cells, and one space between words. Most rows are so already."""
    line = ",".join(row)
    if " ".join(line.split()) == line and ", " not in line and " ," not in line:
        return row
    return [" ".join(cell.split()) for cell in row]


def _with_plain_times(rows: list[list[str]], time_format: TimeFormat) -> list[list[str]]:
    """Replace each time that only the user's format explains with one that `cell_kind` recognises."""
    return [
        [
            "00:00" if cell_kind(cell) == "text" and time_format.read(cell) is not None else cell
            for cell in row
        ]
        for row in rows
    ]


def _names_every_column(row: list[str], width: int) -> bool:
    return sum(map(bool, row)) == width and any(map(is_time_name, row)) and not is_unit_row(row)


def _holds_readings(row: list[str]) -> bool:
    """Whether a row has a number or a time. Among units, `1` and `1e-3` are the units of ratios."""
    values = {cell for cell in row if cell_kind(cell) != "text"}
    if values <= {"1", "1e-3", "0.001"} and is_unit_row([cell for cell in row if cell not in values]):
        return False
    return bool(values)


def _cell(row: list[str], column: int) -> str:
    return row[column] if column < len(row) else ""


def cell_kind(cell: str) -> str:
    if cell.replace(".", "", 1).isdecimal():  # the usual cell, which is quicker to tell than a time
        return "number"
    if looks_like_time(cell):
        return "time"
    return "number" if _NUMBER.fullmatch(cell) else "text"


def _find_anchor(rows: list[list[str]]) -> tuple[int, str]:
    """The column that tells data rows from other rows, and its kind.

    It is the first column of times, or else the first column of numbers.
    """
    rows = rows[-40:]
    for kind in ("time", "number"):
        for column in range(max(map(len, rows))):
            if 3 * sum(cell_kind(_cell(row, column)) == kind for row in rows) >= len(rows):
                return column, kind
    return 0, "text"


def _could_name_columns(row: list[str], anchor: int) -> bool:
    return cell_kind(_cell(row, anchor)) == "text" and not any(map(looks_like_time, row))


def _header_score(row: list[str], width: int) -> float:
    """Score a row by its number of distinct names, with a bonus if one of several names is that of a time."""
    score = min(len(set(row) - {""}), width)
    if any(map(is_time_name, row)) and sum(map(bool, row)) > 1:
        return score + width / 2
    return score


def _has_row_names(rows: list[list[str]], anchor: int) -> bool:
    """Whether the rows' extra field is a row name, as R writes, and not from a trailing separator."""
    return anchor > 0 and any(row[-1] for row in rows)


def _names(cells: list[str]) -> list[str]:
    if cells[0].startswith("#") and is_time_name(cells[0]):
        cells = [cells[0].lstrip("# "), *cells[1:]]
    return number_repeats([cell or f"unnamed {position}" for position, cell in enumerate(cells, 1)])


def _is_plain_number(cells: Iterable[str]) -> bool:
    return bool(_PLAIN_NUMBER_LINES.fullmatch("\n".join(filter(None, cells)) + "\n"))
