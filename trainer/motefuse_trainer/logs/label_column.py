"""From a column of labels, in any spelling, to codes."""

import numpy as np
import polars as pl

from motefuse.states import STATES
from motefuse_trainer.logs.cells import words
from motefuse_trainer.logs.log import NORMAL_LABELS, UNLABELLED, Labels

_GRADES = ("low", "high")  # with `medium`, these are classes and not two states


def to_labels(column: pl.Series) -> Labels:
    """Numbers lose their decimal zeros, and two-state words become 0 and 1."""
    column = column.fill_nan(None) if column.dtype.is_float() else column
    spellings = column.drop_nulls().unique()
    meanings = [None if word is None else label_name(word) for word in words(spellings)]
    names = sorted({meaning for meaning in meanings if meaning is not None})
    # Where only events are marked, an empty cell is normal. Otherwise nobody has said what it is.
    marks_only = column.null_count() > 0 and names and NORMAL_LABELS.isdisjoint(names)
    if marks_only and 2 * column.null_count() > len(column):
        names = ["0", *names]
    blank = 0 if "0" in names and "0" not in meanings else UNLABELLED
    positions = {name: position for position, name in enumerate(names)}
    codes = [blank if meaning is None else positions[meaning] for meaning in meanings]
    if not codes:
        return Labels((), np.full(len(column), UNLABELLED, np.int32))
    return Labels(
        tuple(names), column.replace_strict(spellings, codes, default=blank, return_dtype=pl.Int32).to_numpy()
    )


def label_name(word: str) -> str:
    word = word.strip().lower()
    if word in STATES and word not in _GRADES:
        return f"{STATES[word]:g}"
    try:
        return f"{float(word.replace(',', '.')):g}"
    except ValueError:
        return word
