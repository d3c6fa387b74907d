"""From the text of a message to a reading. NaN is a failed read."""

from math import nan
from typing import Any

import msgspec

from motefuse.reading_text import STATES

MAX_READING_BYTES = 64
ABSENT = object()


def parse_reading(payload: bytes) -> float:
    """A number, or a word such as `on`."""
    if len(payload) > MAX_READING_BYTES:
        return nan
    try:
        if b"_" not in payload:
            return float(payload)
    except ValueError:
        pass
    return STATES.get(payload.decode(errors="replace").strip().lower(), nan)


def reading_of(value: object) -> float:
    """The reading that a value in a JSON document stands for."""
    return parse_reading(str(value).encode(errors="replace")) if isinstance(value, str | int | float) else nan


def parse_json(payload: bytes) -> Any:
    """The document, or None if the payload is not JSON."""
    try:
        return msgspec.json.decode(payload)
    except (ValueError, RecursionError):
        return None


def find_field(document: Any, field: str) -> Any:
    """A field's value, or ABSENT. Dots separate the levels, unless they are in a key, as in `PM2.5`."""
    if isinstance(document, list):
        document = {str(position): each for position, each in enumerate(document)}
    if not isinstance(document, dict):
        return ABSENT
    if field in document:
        return document[field]
    outer = next((key for key in document if field.startswith(f"{key}.")), None)
    return ABSENT if outer is None else find_field(document[outer], field[len(outer) + 1 :])
