"""An alarm, as the head stores it and lists it."""

from msgspec import Struct

from motefuse.head.requests import Ending
from motefuse.reviews import Review


class Alarm(Struct, frozen=True):
    number: int
    start: float
    because: list[str]
    unacknowledged: bool
    end: float | None = None
    review: Review | None = None
    ending: Ending | None = None
    former: list[str] = []  # the channels that were its cause, and no longer are
    late: bool = False  # the event was over before it was reported
    notice_owed: bool = False  # until its notice is in the webhooks' queues
    accepted: bool = False  # the level of one of its causes was
    bundle: str = ""  # the id of the latest one that found its cause
