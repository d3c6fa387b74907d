"""Converting a column's cells to readings: numbers, two-state words and failed reads.

This is `motefuse.readings.reading_text` applied to a whole column at once.
"""

import numpy as np
import polars as pl

from motefuse.arrays import Floats
from motefuse.errors import MotefuseError
from motefuse.readings.reading_text import (
    BOUND,
    COMMA_DECIMAL,
    EITHER_DECIMAL,
    GROUPED,
    MINUS_SIGN,
    PADDING,
    POINT_DECIMAL,
    SPACED_THOUSANDS,
    STATES,
    THOUSANDS,
    WITH_UNIT,
    Decimal,
)
from motefuse_node.config import NO_DATA_CODES
from motefuse_trainer.logs.columns.cell_units import are_units, in_one_unit
from motefuse_trainer.logs.table import Table, sample

_PLAIN_WITH_COMMA = r"^-?[0-9]+(,[0-9]+)?$"
MISSING_WORDS = [
    "",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "null",
    "nil",
    "\\n",  # \N, which is NULL in the exports of MySQL and PostgreSQL
    "-",
    "--",
    "---",
    "?",
    "unavailable",
    "unknown",
]


def clean_cells(column: pl.Series) -> pl.Series:
    """The cells in lower case and without padding. Words such as `n/a` become null."""
    text = column.cast(pl.String).str.strip_chars(PADDING).str.to_lowercase()
    return text.set(text.is_in(MISSING_WORDS).fill_null(False), None)


def file_decimal(table: Table, label: str | None) -> Decimal | None:
    """The file's decimal mark, or None if no cell shows which it is, or all readings are numbers already."""
    if all(kind.is_numeric() for name, kind in table.frame.schema.items() if name != label):
        return None
    columns = [column for column in table.frame if column.dtype == pl.String or column.dtype.is_float()]
    cells = pl.concat(
        [pl.Series(dtype=pl.String), *(sample(column, 1000).cast(pl.String) for column in columns)]
    )
    cells = cells.str.strip_chars(PADDING).str.strip_suffix(".0")
    if cells.str.contains(COMMA_DECIMAL).any():
        return ","
    if cells.str.contains(POINT_DECIMAL).any():
        return "."
    # Files are separated by semicolons in the countries that write a decimal comma.
    return "," if table.separator == ";" and cells.str.contains(EITHER_DECIMAL).any() else None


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
    return _without_no_data_codes(table, column.name, numbers.to_numpy())


def _from_text(table: Table, column: pl.Series, decimal: Decimal | None) -> pl.Series | None:
    if decimal == "," and column.str.contains(_PLAIN_WITH_COMMA).all():
        return column.str.replace(",", ".", literal=True).cast(pl.Float64)
    numbers = column.cast(pl.Float64, strict=False)
    odd = numbers.is_null() & column.is_not_null()
    if decimal == ",":
        odd |= column.str.contains(".", literal=True).fill_null(False)
    if not odd.any():
        return numbers
    rows = odd.arg_true()
    cells = clean_cells(column.gather(rows))
    # Each distinct spelling is read once: most columns have few. Case is kept, to tell mW from MW.
    written = column.gather(rows).str.strip_chars(PADDING).set(cells.is_null(), None)
    spellings = written.drop_nulls().unique(maintain_order=True)
    meanings, units = _read_spellings(table, column.name, spellings, decimal)
    numbers.scatter(rows, written.replace_strict(spellings, meanings, default=None, return_dtype=pl.Float64))
    if units.count() and numbers.count():
        row_units = pl.repeat(None, len(column), dtype=pl.String, eager=True)
        row_units = row_units.scatter(rows, written.replace_strict(spellings, units, default=None))
        in_unit = pl.Series(in_one_unit(table, column.name, numbers.to_numpy(), row_units))
        numbers = in_unit.set(numbers.is_null(), None)
    # Among other numbers, `high` or `off` is the state of the instrument and not a reading.
    if cells.is_in(list(STATES)).any() and numbers.fill_nan(None).drop_nulls().is_in([0.0, 1.0]).all():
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


def _read_spellings(
    table: Table, name: str, spellings: pl.Series, decimal: Decimal | None
) -> tuple[pl.Series, pl.Series]:
    """The number and the unit of each cell that is not a plain number, such as `1.234,5` and `21 °C`."""
    text = spellings.str.replace(MINUS_SIGN, "-").str.replace(BOUND, "")
    text = text.str.replace_all(SPACED_THOUSANDS, "$1$2")
    units = text.str.extract(WITH_UNIT, 2)
    if are_units(table, name, units.drop_nulls(), len(text)):
        text = text.str.replace(WITH_UNIT, "$1")
    else:
        units = units.clear(len(units))
    text = text.str.to_lowercase()
    if text.str.contains(COMMA_DECIMAL).any():
        decimal = ","
    elif text.str.contains(POINT_DECIMAL).any():
        decimal = "."
    if decimal is None and (open_cells := text.filter(text.str.contains(EITHER_DECIMAL))).len():
        raise MotefuseError(
            f"{table.name}: the comma in {open_cells[0]!r} in {name!r} could mark decimals or thousands. "
            "Add `--decimal ,` if it marks decimals, or `--decimal .` if it marks thousands."
        )
    grouped = text.str.contains(GROUPED[decimal or "."])
    text = text.str.replace_all(THOUSANDS[decimal or "."], "", literal=True).zip_with(grouped, text)
    return (text.str.replace(",", ".") if decimal == "," else text).cast(pl.Float64, strict=False), units


def _without_no_data_codes(table: Table, name: str, readings: Floats) -> Floats:
    """Turn infinities, and codes such as -9999, into failed reads."""
    lowest, highest = np.fmin.reduce(readings, initial=0), np.fmax.reduce(readings, initial=0)
    if lowest > max(NO_DATA_CODES) and highest < np.inf:
        return readings
    if (coded := np.isin(readings, NO_DATA_CODES)).any():
        table.notes.append(
            f"Took {readings[coded][0]:g} in {name!r} as a failed read, {coded.sum():,} time(s)."
        )
    return np.where(coded | np.isinf(readings), np.nan, readings)
