"""Reading other makers' sensors, and telling a fresh value from a stale one.

A retained message, or one from a bridge's cache, proves nothing about its age. Nor does any other sign of
life from its publisher, which may have restarted and missed a change. So a value comes into force only when
it is itself published, or if it is past a hard limit, which is better raised late than lost.
"""

from datetime import datetime
from enum import Enum
from math import inf, nan

from motefuse.head.clock import Clock
from motefuse.head.inputs.json_payloads import ABSENT, find_field, parse_json
from motefuse.readings.reading_text import TextReader
from motefuse.site.schema import Channel
from motefuse.site.sensors import Correction, correction
from motefuse.site.sources import Route

REPLAY_SECONDS = 10.0  # after a bridge says `online`, in which it repeats its cache
_RECENT_SECONDS = 300
_UP, _DOWN = (
    {"online", "on", "true", "1", "available", "connected"},
    {"offline", "off", "false", "0", "unavailable", "disconnected", "lost"},
)


class Presence(Enum):
    GONE = "the source has gone offline or restarted, so its last reading no longer holds"


def text_reader(channel: Channel) -> TextReader:
    return TextReader(channel.unit, (channel.alarm_below, channel.alarm_above))


class Listener:
    """Follows the messages of one channel's source."""

    def __init__(self, channel: Channel, cluster: str, clock: Clock) -> None:
        assert channel.source is not None
        self.route: Route = channel.source.route().of(cluster)
        self.is_fresh = False  # whether the last value was itself published, and not retained or cached
        self._clock = clock
        self._invert = channel.source.invert
        self._payload, self._last_reading = b"", nan
        self._down: set[str] = set()  # the topics that last said `offline`
        self._replay_until = -REPLAY_SECONDS
        self._awake_since = self._left_out_since = inf
        self.follow(channel, correction(channel.source))

    def follow(self, channel: Channel, applied: Correction) -> None:
        """Use a channel's new settings. Its source must be the same device."""
        self.channel, self._correction = channel, applied
        limits = [applied.undo(one) for one in (channel.alarm_below, channel.alarm_above) if one is not None]
        self._reader = TextReader(channel.unit, limits)
        may_sleep = channel.source and channel.source.may_sleep is not False
        self._sleep_seconds = channel.timeout_seconds if may_sleep else 0

    def take(self, topic: str, payload: bytes, retained: bool) -> float | Presence | None:
        """Take a message on one of the route's filters. Returns None if it changes nothing."""
        route = self.route
        if topic != route.topic:
            if (up := _is_up(payload)) is None:
                return None
            return self._take_online(topic, retained) if up else self._take_offline(topic)
        if route.away and payload == route.away.encode():
            return self._take_offline(topic)
        return self._take_value(payload, retained)

    def take_fields(self, fields: bytes, is_fresh: bool) -> float | None:
        """Take a LoRaWAN sensor's decoded object. None comes twice, so any may raise an alarm."""
        self._payload = b""
        return self._take_value(fields, not is_fresh)

    def lose(self) -> None:
        """Call this when messages may have been missed."""
        self._payload = b""
        self._down.clear()
        self._awake_since = self._left_out_since = inf

    def _take_offline(self, topic: str) -> Presence | None:
        self._down.add(topic)
        awake_seconds, self._awake_since = self._clock.monotonic() - self._awake_since, inf
        # A device that stayed online for longer than its timeout is not one that sleeps between readings.
        timeout = self._sleep_seconds
        asleep = topic != self.route.gateway and timeout > 0 and awake_seconds < timeout
        return None if asleep else Presence.GONE

    def _take_online(self, topic: str, retained: bool) -> Presence | None:
        was_down = topic in self._down
        self._down.discard(topic)
        if retained:
            return None
        if topic == self.route.gateway:
            self._replay_until = self._clock.monotonic() + REPLAY_SECONDS
        elif self.route.gateway or self._sleep_seconds or not self.channel.on_change:
            return None
        # With no `offline` before it, this is the only sign of a restart, in which a change may be lost.
        return None if was_down else Presence.GONE

    def _take_value(self, payload: bytes, retained: bool) -> float | None:
        now = self._clock.monotonic()
        if (reading := self._read(payload)) is None:
            # Some drivers send a message of their own, so one omission does not show that a sensor is lost.
            self._left_out_since = min(self._left_out_since, now)
            longest = self.channel.timeout_seconds or self.route.every_seconds
            return nan if self.route.every_seconds and now - self._left_out_since >= longest else None
        self._left_out_since = inf
        reading = 1 - reading if self._invert else reading
        self.is_fresh = not (retained or self._is_from_cache(payload, reading))
        first, self._payload, self._last_reading = not self._payload, payload, reading
        if self.is_fresh:
            self._awake_since = min(self._awake_since, now)
        reading = self._correction.apply(reading)
        return reading if self.is_fresh or (first and self.channel.is_past_limit(reading)) else None

    def _is_from_cache(self, payload: bytes, reading: float) -> bool:
        if not self.route.cached or (self._payload and reading != self._last_reading):
            return False
        # The bridge adds the cached fields to each one that the device reports.
        if self._payload and not self.channel.on_change:
            return True
        replaying = bool(self._down) or self._clock.monotonic() < self._replay_until
        return replaying or payload == self._payload or _was_seen_long_ago(payload, self._clock.time())

    def _read(self, payload: bytes) -> float | None:
        """NaN for a failed read, and None if the message is JSON without the field."""
        if not self.route.field:
            return self._reader.read_bytes(payload)
        if not isinstance(document := parse_json(payload), dict | list):
            return nan
        value = find_field(document, self.route.field)
        return None if value is ABSENT else self._reader.read(value)


def _was_seen_long_ago(payload: bytes, now: float) -> bool:
    """Check `last_seen`, which Zigbee2MQTT can be set to add, in milliseconds or as ISO 8601."""
    seen = find_field(parse_json(payload), "last_seen")
    try:
        seconds = datetime.fromisoformat(seen).timestamp() if isinstance(seen, str) else seen / 1000
    except (ValueError, TypeError, OverflowError, OSError):  # Windows has no local times before 1970
        return False
    return bool(now - seconds > _RECENT_SECONDS)


def _is_up(payload: bytes) -> bool | None:
    state = find_field(parse_json(payload), "state")
    word = (payload.decode(errors="replace") if state is ABSENT else str(state)).strip().lower()
    return True if word in _UP else False if word in _DOWN else None
