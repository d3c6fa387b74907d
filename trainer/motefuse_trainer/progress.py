"""The callbacks that receive notes about the logs, and lines of progress."""

import logging
from collections.abc import Callable

OnMessage = Callable[[str], None]

VALIDATION_SHARE = 0.7  # of the time that training takes, roughly


class Step(str):
    """A line of progress that also says what share of the work is done, for a progress bar."""

    done: float

    def __new__(cls, text: str, done: float = 0.0) -> "Step":
        step = super().__new__(cls, text)
        step.done = done
        return step


def log_warning(note: str) -> None:
    logging.getLogger("motefuse").warning(note)


def discard(note: str) -> None:
    pass


def keeping(on_message: OnMessage) -> tuple[OnMessage, list[str]]:
    """Return a callback that passes each message on, and the list in which it also keeps them."""
    kept: list[str] = []

    def keep(message: str) -> None:
        kept.append(message)
        on_message(message)

    return keep, kept
