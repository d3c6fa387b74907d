"""Converting a column's cells to readings: numbers, two-state words and failed reads."""

import re
from typing import Literal

import numpy as np
import polars as pl

from motefuse.arrays import Floats
from motefuse.errors import MotefuseError
from motefuse.reading_text import STATES
from motefuse_trainer.logs.table import Table, sample

MISSING_WORDS = [
    "",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "null",
    "nil",
    "-",
    "--",
    "---",
    "?",
    "unavailable",
    "unknown",
]
_MISSING_CODES = (-999.0, -999.9, -999.99, -9999.0, -9999.9, -99999.0)
_PADDING = " \t\r\u00a0\u202f\"'"
_WITH_UNIT = r"^([-+]?[\d.,]*\d)\s*([^\d\s.,eE+:/-][^\d]{0,8}[23]?)$"
# Numbers that can be read in only one way.
_COMMA_DECIMAL = r"^[-+]?(\d*,(\d{1,2}|\d{4,})|(0|\d{4,}),\d+|\d{1,3}(\.\d{3})+,\d+)([eE][-+]?\d+)?$"
_POINT_DECIMAL = r"^[-+]?(\d*\.(\d{1,2}|\d{4,})|(0|\d{4,})\.\d+|\d{1,3}(,\d{3})+\.\d+|\d{1,3}(,\d{3}){2,})$"
_EITHER_DECIMAL = r"^[-+]?\d{1,3},\d{3}$"
_GROUPED = r"^[-+]?[1-9]\d{{0,2}}(?:{mark}\d{{3}})+(?:{decimal}\d+)?$"

Decimal = Literal[".", ","]


def clean_cells(column: pl.Series) -> pl.Series:
    """The cells in lower case and without padding. Words such as `n/a` become null."""
    text = column.cast(pl.String).str.strip_chars(_PADDING).str.to_lowercase()
    return text.set(text.is_in(MISSING_WORDS).fill_null(False), None)


def file_decimal(table: Table) -> Decimal | None:
    """The file's decimal mark, or None if no cell shows which it is."""
    columns = [column for column in table.frame if column.dtype == pl.String or column.dtype.is_float()]
    cells = pl.concat(
        [pl.Series(dtype=pl.String), *(sample(column, 1000).cast(pl.String) for column in columns)]
    )
    cells = cells.str.strip_chars(_PADDING).str.strip_suffix(".0")
    if cells.str.contains(_COMMA_DECIMAL).any():
        return ","
    if cells.str.contains(_POINT_DECIMAL).any():
        return "."
    # Files are separated by semicolons in the countries that write a decimal comma.
    return "," if table.separator == ";" and cells.str.contains(_EITHER_DECIMAL).any() else None


def to_readings(table: Table, column: pl.Series, decimal: Decimal | None) -> Floats | None:
    """The column's readings, with NaN for a failed read. None if it holds neither numbers nor two states."""
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        numbers = column.cast(pl.Float64)
    elif column.dtype in (pl.String, pl.Categorical, pl.Enum):
        if (parsed := _from_text(table, column.cast(pl.String), decimal)) is None:
            return None
        numbers = parsed
    else:
        return None
    return _without_missing_codes(table, column.name, numbers.to_numpy())


def _from_text(table: Table, column: pl.Series, decimal: Decimal | None) -> pl.Series | None:
    numbers = column.cast(pl.Float64, strict=False)
    odd = numbers.is_null() & column.is_not_null()
    if decimal == ",":
        odd |= column.str.contains(".", literal=True).fill_null(False)
    if not odd.any():
        return numbers
    rows = odd.arg_true()
    cells = clean_cells(column.gather(rows))
    # Each distinct spelling is read once: most columns have few.
    spellings = cells.drop_nulls().unique(maintain_order=True)
    meanings = _read_spellings(table, column.name, spellings, decimal)
    numbers.scatter(rows, cells.replace_strict(spellings, meanings, default=None, return_dtype=pl.Float64))
    # Among other numbers, `high` or `off` is the state of the instrument and not a reading.
    if spellings.is_in(list(STATES)).any() and numbers.fill_nan(None).drop_nulls().is_in([0.0, 1.0]).all():
        states = cells.replace_strict(STATES, default=None, return_dtype=pl.Float64)
        # `off` among `heat` and `cool` is one of several modes, not one of two states.
        if states.drop_nulls().n_unique() == 1 and 5 * (cells.count() - states.count()) > len(column):
            return None
        numbers.scatter(rows, numbers.gather(rows).fill_null(states))
    unread = cells.is_not_null() & numbers.gather(rows).is_null()
    if unread.any():
        if unread.sum() > 20 * numbers.count():
            return None
        if (garbled := unread & cells.str.contains(r"^[^a-z]*\d")).any():
            if garbled.sum() > numbers.count():
                return None
            row = rows[garbled.arg_true()[0]]
            raise MotefuseError(
                f"{table.location(row)}: {column[row]!r} in {column.name!r} is not a number. Correct the "
                "cell, empty it, or leave the column out with --ignore."
            )
        examples = ", ".join(map(repr, cells.filter(unread).unique(maintain_order=True).head(3)))
        table.notes.append(f"Took {unread.sum():,} cell(s) of {column.name!r} as failed reads: {examples}.")
    return numbers


def _read_spellings(table: Table, name: str, spellings: pl.Series, decimal: Decimal | None) -> pl.Series:
    """Parse the distinct cells that are not plain numbers, such as `1.234,5`, `<0.01` and `21 °C`."""
    text = spellings.str.replace("\u2212", "-").str.replace(r"^[<>]=?\s*", "")
    text = text.str.replace_all(r"(\d)[ \u00a0\u202f'\u2019](\d{3})", "$1$2")
    units = text.str.extract(_WITH_UNIT, 2).drop_nulls()
    if units.n_unique() == 1 and 2 * len(units) > len(text):
        table.units.setdefault(name, units[0])
        text = text.str.replace(_WITH_UNIT, "$1")
    if text.str.contains(_COMMA_DECIMAL).any():
        decimal = ","
    elif text.str.contains(_POINT_DECIMAL).any():
        decimal = "."
    if decimal is None and (open_cells := text.filter(text.str.contains(_EITHER_DECIMAL))).len():
        raise MotefuseError(
            f"{table.name}: the comma in {open_cells[0]!r} in {name!r} could mark decimals or thousands. "
            "Add `--decimal ,` if it marks decimals, or `--decimal .` if it marks thousands."
        )
    mark = "." if decimal == "," else ","
    grouped = text.str.contains(_GROUPED.format(mark=re.escape(mark), decimal=re.escape(decimal or ".")))
    text = text.str.replace_all(mark, "", literal=True).zip_with(grouped, text)
    return (text.str.replace(",", ".") if decimal == "," else text).cast(pl.Float64, strict=False)


def _without_missing_codes(table: Table, name: str, readings: Floats) -> Floats:
    """Turn infinities, and codes such as -9999, into failed reads.

    A code is kept as a reading if the column has other values that are nearly as low.
    """
    if (
        np.fmin.reduce(readings, initial=0) >= _MISSING_CODES[0] / 2
        and np.fmax.reduce(readings, initial=0) < np.inf
    ):
        return readings
    low = readings < _MISSING_CODES[0] / 2
    if low.any() and np.isin(readings[low], _MISSING_CODES).all():
        table.notes.append(f"Took {readings[low][0]:g} in {name!r} as a failed read, {low.sum():,} time(s).")
        readings = np.where(low, np.nan, readings)
    return np.where(infinite, np.nan, readings) if (infinite := np.isinf(readings)).any() else readings
