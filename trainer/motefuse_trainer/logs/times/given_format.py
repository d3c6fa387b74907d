"""Times in a format that the user gives with --time-format, in the codes of Python's `strptime`."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import polars as pl

from motefuse.errors import MotefuseError

_SHORTHANDS = {"F": "%Y-%m-%d", "T": "%H:%M:%S", "R": "%H:%M", "D": "%m/%d/%y", "e": "%d", "h": "%b"}
_EXAMPLE = datetime(2001, 11, 22, 10, 33, 44, tzinfo=UTC)  # every field is at its full width
_1970 = datetime(1970, 1, 1, tzinfo=UTC)
# What each code may look like in a cell that polars reads just as Python does. Elsewhere polars is more
# lenient: it would take a year that is cut short.
_SHAPES = {"Y": "[12][0-9]{3}", "y": "[0-5][0-9]", "p": "[AaPp][Mm]", "f": "[0-9]{1,6}", "S": "[0-5][0-9]"}
_SHAPES |= {"b": "[A-Za-z]{3}", "B": "[A-Za-z]{4,9}", "z": "[-+][01][0-9]:?[0-5][0-9]"}


@dataclass(frozen=True)
class TimeFormat:
    codes: str

    @classmethod
    def of(cls, written: str) -> "TimeFormat":
        """Check a format, and spell out the codes that only C's `strftime` has, such as %F and %-d."""
        found = cls(
            re.sub(r"%[-#:]?(.)", lambda code: _SHORTHANDS.get(code[1], f"%{code[1]}"), written.strip())
        )
        letters = re.findall("%(.?)", found.codes.replace("%%", ""))
        if not letters or not set(letters) <= set("aAbBdfHIjmMpSyYz") or len(set(letters)) < len(letters):
            raise MotefuseError(
                f"{written!r} is not a time format. Write one such as '%d/%m/%y %H:%M', with each of these "
                "codes at most once: %Y %y %m %b %B %d %j %a %A %H %I %p %M %S %f %z."
            )
        if found.has("I") != found.has("p"):
            raise MotefuseError(f"The time format {written!r} needs both %I and %p, or else %H alone.")
        return found

    def has(self, letters: str) -> bool:
        """Whether the format has any of these codes."""
        return not set(letters).isdisjoint(re.findall("%(.)", self.codes))

    def read(self, cell: str) -> int | None:
        """The cell's time in microseconds from 1970, or None if it is not in this format."""
        try:
            moment = datetime.strptime(cell.strip(), self.codes)
        except ValueError:
            return None
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - _1970) // timedelta(microseconds=1)

    def read_column(self, text: pl.Series) -> pl.Series:
        """`read` for each cell. polars reads the usual ones, which is far quicker, and Python the others."""
        times = self._read_usual(text)
        distinct = text.filter(times.is_null()).drop_nulls().unique()
        if distinct.is_empty():
            return times
        others = pl.Series([self.read(cell) for cell in distinct], dtype=pl.Int64)
        return times.fill_null(text.replace_strict(distinct, others, default=None, return_dtype=pl.Int64))

    def _read_usual(self, text: pl.Series) -> pl.Series:
        """The times of the cells that have a whole date and a time of day, each part in its usual shape."""
        codes = self.codes.replace(".%f", "%.f")
        if not all(map(self.has, ("Yy", "mbB", "d", "HI", "M"))) or re.search("%[%aAjf]", codes):
            return pl.repeat(None, len(text), dtype=pl.Int64, eager=True).alias(text.name)
        digits = "[0-9]{2}" if re.search("%.%", self.codes) else "[0-9]{1,2}"
        shape = "".join(
            _SHAPES.get(part[1], digits) if part.startswith("%") else pl.escape_regex(part)
            for part in re.findall("%.|[^%]+", self.codes)
        )
        times = pl.first().str.to_datetime(codes, time_unit="us", strict=False, cache=False).cast(pl.Int64)
        usual = pl.when(pl.first().str.contains(f"^{shape}$")).then(times)
        return text.to_frame().lazy().select(usual).collect().to_series()

    def join(self, columns: list[pl.Series]) -> pl.Series:
        """Join the columns that hold a time's parts, with a space between them."""
        parts = self.codes.split() if len(columns) > 1 else [self.codes]
        if len(parts) != len(columns):
            parts = [""] * len(columns)
        texts = pl.DataFrame([_as_text(column, part) for column, part in zip(columns, parts, strict=True)])
        joined = texts.select(pl.concat_str(pl.all(), separator=" ")).to_series()
        return joined.alias(" ".join(column.name for column in columns))


def _as_text(column: pl.Series, codes: str) -> pl.Series:
    """The column as text. A number gets back its leading zeros, without which 130 would be read as 13:00."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Duration):
        return pl.repeat(None, len(column), dtype=pl.String, eager=True).alias(column.name)
    text = column.cast(pl.String).str.strip_chars()
    if column.dtype.is_float():
        text = text.str.strip_suffix(".0")
    if not re.fullmatch(r"(%[ymdjHMS])+", codes):
        return text
    padded = text.str.zfill(len(_EXAMPLE.strftime(codes)))
    return padded.zip_with(text.str.contains(r"^\d+$").fill_null(False), text)
