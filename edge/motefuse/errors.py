"""The exception for a mistake that the user can fix, and suggestions for its message."""

from collections.abc import Iterable
from difflib import get_close_matches


class MotefuseError(Exception):
    """Its message names the cause and the fix, and is shown without a traceback."""


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest of `choices`, or lists them."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if near := get_close_matches(wrong.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[near[0]]!r}?"
    names = [repr(choice) for choice in by_folded.values()]
    return f"There are: {', '.join(names[:20])}{', ...' if names[20:] else '.'}"
