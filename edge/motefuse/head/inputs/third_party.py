"""Reading other makers' sensors, and telling a fresh value from a stale one.

A retained message, or one from a bridge's cache, proves nothing about its age, so it is only *remembered*.
It comes into force only for a sensor that reports on change, and only once its publisher shows, live, that it
is there: then a change would have been sent.
"""

from datetime import datetime
from math import nan

from motefuse.head.clock import Clock
from motefuse.head.inputs.json_payloads import ABSENT, find_field, parse_json, parse_reading, reading_of
from motefuse.site.schema import Channel
from motefuse.site.sources import Route

REPLAY_SECONDS = 10.0  # after a bridge says `online`, in which it repeats its cache
_RECENT_SECONDS = 300
_UP, _DOWN = (
    {"online", "on", "true", "1", "available", "connected"},
    {"offline", "off", "false", "0", "unavailable", "disconnected", "lost"},
)


class Listener:
    """Follows the messages of one channel's source."""

    def __init__(self, channel: Channel, cluster: str, clock: Clock) -> None:
        assert channel.source is not None
        self.channel = channel
        self.route: Route = channel.source.route().of(cluster)
        self._clock = clock
        self._invert = channel.source.invert
        self._payload, self._remembered = b"", nan
        self._in_force = self._alive = False
        self._down: set[str] = set()  # the topics that say `offline`
        self._replay_until = -REPLAY_SECONDS

    def take(self, topic: str, payload: bytes, retained: bool) -> float | None:
        """Take a message on one of the route's filters. Returns the channel's reading, if it gives one."""
        route = self.route
        if topic in (route.availability, route.gateway):
            up = _is_up(payload)
            if up is False:
                self._down.add(topic)
                self._in_force = self._alive = False
                return nan
            if up:
                self._down.discard(topic)
            if up and not retained and topic == route.gateway:
                self._replay_until = self._clock.monotonic() + REPLAY_SECONDS
            self._alive |= bool(up) and not retained and topic != route.gateway
        elif topic != route.topic:
            self._alive |= not retained and not self._down
        elif (reading := self._take_value(payload, retained)) is not None:
            self._in_force = True
            return reading
        if self._alive and self.channel.on_change and not (self._in_force or self._down) and self._payload:
            self._in_force = True
            return self._remembered
        return None

    def lose(self) -> None:
        """Call this when messages may have been missed, because the remembered value may have changed."""
        self._in_force = self._alive = False
        self._payload = b""
        self._down.clear()

    def _take_value(self, payload: bytes, retained: bool) -> float | None:
        route = self.route
        if (reading := _reading(payload, route.field)) is None:
            if not route.whole:
                return None
            reading = nan
        reading = 1 - reading if self._invert else reading
        repeated, changed = payload == self._payload, bool(self._payload) and reading != self._remembered
        first, self._payload, self._remembered = not self._payload, payload, reading
        if retained:
            return None
        if route.gateway and not changed:
            # The bridge adds the cached fields to each one that the device reports.
            replaying = bool(self._down) or self._clock.monotonic() < self._replay_until
            cached = repeated or replaying or _was_seen_long_ago(payload, self._clock.time())
            # A hard limit is better raised late than lost.
            if (cached or not (self.channel.on_change or first)) and not (
                first and self.channel.is_past_limit(reading)
            ):
                return None
        self._down.clear()
        return reading


def _was_seen_long_ago(payload: bytes, now: float) -> bool:
    """Check `last_seen`, which Zigbee2MQTT can be set to add, in milliseconds or as ISO 8601."""
    seen = find_field(parse_json(payload), "last_seen")
    try:
        seconds = datetime.fromisoformat(seen).timestamp() if isinstance(seen, str) else seen / 1000
    except (ValueError, TypeError, OverflowError):
        return False
    return bool(now - seconds > _RECENT_SECONDS)


def _is_up(payload: bytes) -> bool | None:
    state = find_field(parse_json(payload), "state")
    word = (payload.decode(errors="replace") if state is ABSENT else str(state)).strip().lower()
    return True if word in _UP else False if word in _DOWN else None


def _reading(payload: bytes, field: str) -> float | None:
    """NaN for a failed read, and None if the message is JSON without that field."""
    if not field:
        return parse_reading(payload)
    if not isinstance(document := parse_json(payload), dict | list):
        return nan
    if (value := find_field(document, field)) is ABSENT:
        return None
    return reading_of(value)
