"""A decision together with its grounds."""

from collections.abc import Sequence
from typing import NamedTuple


class Verdict(NamedTuple):
    tick: int | None  # counted from 0 at the head's start; None if it was not decided in a tick
    decision: int
    probability: int  # out of CERTAIN
    missing: list[str]
    because: list[str]
    classes: Sequence[int] = ()  # each class's probability, if it was decided in a tick
    late: bool = False  # an alarm for an event that was over before its node could report it
