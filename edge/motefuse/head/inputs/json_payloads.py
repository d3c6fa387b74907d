"""Finding a field in a JSON message."""

from typing import Any

import msgspec

ABSENT = object()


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
