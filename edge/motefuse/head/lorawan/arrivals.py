"""Telling a device's new uplinks from those that come twice, or late."""

from collections import deque
from enum import Enum, auto

from motefuse.head.lorawan.servers import Uplink

RECENT_SECONDS = 300  # an uplink that the server received before this was held up on its way to the head
_REMEMBERED = 16


class Arrival(Enum):
    FRESH = auto()
    LATE = auto()  # it can raise an alarm, but says nothing about now
    DUPLICATE = auto()


class Arrivals:
    """Follows one device."""

    def __init__(self) -> None:
        self.held_up_seconds = 0.0  # the age of the last live uplink, if that made it late
        self._latest: Uplink | None = None
        self._seen: deque[tuple[str, int, float]] = deque(maxlen=_REMEMBERED)

    def judge(self, uplink: Uplink, retained: bool, now_seconds: float) -> Arrival:
        key, latest = (uplink.session, uplink.frame_count, uplink.seconds), self._latest
        # A device sends a packet again under the same count, and the server may pass that on with a new time.
        is_resent = (
            latest and latest.payload == uplink.payload and key[:2] == (latest.session, latest.frame_count)
        )
        if is_resent or key in self._seen:
            return Arrival.DUPLICATE
        self._seen.append(key)
        if retained or (latest and _is_before(uplink, latest, now_seconds)):
            return Arrival.LATE
        self._latest = uplink
        age_seconds = now_seconds - uplink.seconds if uplink.seconds else 0.0
        self.held_up_seconds = age_seconds if age_seconds > RECENT_SECONDS else 0.0
        return Arrival.LATE if self.held_up_seconds else Arrival.FRESH


def _is_before(uplink: Uplink, latest: Uplink, now_seconds: float) -> bool:
    if uplink.session == latest.session:
        # Some devices count from 0 again after a restart, which the time shows.
        return uplink.frame_count < latest.frame_count and uplink.seconds <= latest.seconds
    return 0 < uplink.seconds < latest.seconds <= now_seconds
