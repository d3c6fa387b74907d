"""The callbacks that receive notes about the logs, and lines of progress."""

import logging
from collections.abc import Callable

OnMessage = Callable[[str], None]


def log_warning(note: str) -> None:
    logging.getLogger("motefuse").warning(note)


def discard(note: str) -> None:
    pass
