"""Where notes and progress go."""

import logging
from collections.abc import Callable

Say = Callable[[str], None]


def warn(note: str) -> None:
    logging.getLogger("motefuse").warning(note)


def hush(note: str) -> None:
    pass
