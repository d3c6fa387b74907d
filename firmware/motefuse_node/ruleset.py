"""A node's rules as they arrive from the head: the JSON of `motefuse.rules.NodeRules`."""

import json
from array import array

from motefuse_node.config import MOST_RECORDED
from motefuse_node.rule import evidence, fields
from motefuse_node.rule.counts import COUNT_LIMIT
from motefuse_node.rule.sums import MOST_INPUTS, WEIGHT_LIMIT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any

FORMAT = 1
WIRED_FORMAT = 2  # of rules that have a `wiring`, so that firmware which would ignore it refuses them
_FIELD_LIMIT = 1 << 28
_LONGEST_SHIFT = 20
_READ_BYTES = 512


def load_rules(payload: bytes, in_use: "Sequence[Ruleset]" = ()) -> "list[Ruleset]":
    """The rules in force and, during a push, the next ones. Raises ValueError if any is unsafe to run.

    A channel's rule that is the same as one `in_use` shares its memory.
    """
    known = [rule for ruleset in in_use for rule in ruleset.rules]
    try:
        document = json.loads(_outline(payload))
        if document["format"] not in (FORMAT, WIRED_FORMAT):
            raise ValueError("they need other firmware")
        fresh = {name: _within(epoch, 0, _FIELD_LIMIT) for name, epoch in document.get("fresh", {}).items()}
        coming = document.get("next")
        return [
            Ruleset(each, _channels(each, payload), fresh, known)
            for each in ([document, coming] if coming else [document])
        ]
    except (KeyError, IndexError, TypeError, RuntimeError, AttributeError, OverflowError) as error:
        raise ValueError(f"a field is missing or of the wrong kind: {error}")  # noqa: B904


def _outline(payload: bytes) -> bytes:
    """The JSON with each channel replaced by its start and end, as a board has no room to parse them all.

    No string can hold the marks that are looked for, as its quotes are escaped. A channel that is not laid
    out as the head writes it is left where it is.
    """
    outline, unread, place = b"", b"", 0  # `place` is that of `unread` in the payload
    for read in range(0, len(payload), _READ_BYTES):
        unread += payload[read : read + _READ_BYTES]
        while (rule := unread.find(b',"rule":[')) >= 0 and (end := unread.find(b"}", rule) + 1):
            start = unread.rfind(b'{"name":', 0, rule)
            if start >= 0 and unread[end - 2] == ord("]") and unread.find(b"{", start + 1, end) < 0:
                outline += unread[:start] + f"[{place + start},{place + end}]".encode()
            else:
                outline += unread[:end]
            unread, place = unread[end:], place + end
    return outline + unread


def _channels(document: "dict[str, Any]", payload: bytes) -> "Iterable[dict[str, Any]]":
    for channel in document["channels"]:
        yield json.loads(payload[channel[0] : channel[1]]) if isinstance(channel, list) else channel


class Ruleset:
    link: "Sequence[int]" = ()  # of a LoRaWAN node: its slot in ticks, its largest packet, and its spare time

    def __init__(
        self,
        document: "dict[str, Any]",
        channels: "Iterable[dict[str, Any]]",
        fresh: "dict[str, int]",
        known: "list[array[int]]",
    ) -> None:
        self.id = _within(document["id"], 0, 0xFFFFFF)
        self.period_ms = _within(document["period_ms"], 1, 1 << 32)
        self.heartbeat_ticks = _within(document["heartbeat_ticks"], 1, _FIELD_LIMIT)
        self.recorder_ticks = _within(document.get("recorder_ticks", 0), 0, MOST_RECORDED)
        self.upload_ticks = _within(document.get("upload_ticks", 0), 0, _FIELD_LIMIT)
        self.wiring: dict[str, Any] = document.get("wiring") or {}  # see `rewiring`
        if "link" in document:
            slot_ticks, packet_bytes, spare_ms = _checked_fields(document["link"])
            self.link = (_within(slot_ticks, 1, _FIELD_LIMIT), _within(packet_bytes, 29, 242), spare_ms)
        self.names: list[str] = []
        self.resolutions: list[float] = []
        self.rules: list[array[int]] = []
        self.sums: list[tuple[int, array[int]]] = []
        self.measured: list[str] = []
        for place, channel in enumerate(channels):
            self.names.append(str(channel["name"]))
            self.resolutions.append(float(channel["resolution"]))
            rule = _checked_rule(channel["rule"] + channel.get("optional", []), channel.get("evidence", []))
            self.rules.append(known[known.index(rule)] if rule in known else rule)
            if "sum" in channel:
                self.sums.append((place, _checked_terms(channel["sum"], len(document["channels"]))))
            else:
                self.measured.append(self.names[-1])
        self.fresh = fresh  # a channel takes its present level as normal when its number here is new
        self.epoch = max(fresh.values()) if fresh else 0
        if not self.measured or not all(resolution > 0 for resolution in self.resolutions):
            raise ValueError("they lack a channel or a resolution")


def _checked_rule(given: "list[object]", settings: "list[object]") -> "array[int]":
    if len(given) > fields.RULE_SIZE:
        raise ValueError(f"they need newer firmware: a rule has {len(given)} fields, not {fields.RULE_SIZE}")
    if len(given) < fields.BASE_RULE_SIZE:
        raise ValueError(f"a rule has only {len(given)} fields")
    if _within(given[fields.FEATURE], 0, _FIELD_LIMIT) >= fields.FEATURE_COUNT:
        raise ValueError(f"they need newer firmware: a rule uses feature {given[fields.FEATURE]}")
    _within(given[fields.SENDS_VALUE], 0, 1)
    _within(given[fields.BASELINE_SHIFT], 0, _LONGEST_SHIFT)
    numbers = fields.pad_rule(_checked_fields(given))
    if _within(numbers[fields.KIND], 0, fields.KIND_COUNT - 1) == fields.ANGLE:
        _within(numbers[fields.TURN_COUNTS], 1, COUNT_LIMIT)
        _within(numbers[fields.TURN_TICKS], 1, _FIELD_LIMIT)
    if numbers[fields.FEATURE] == fields.EVIDENCE:
        numbers += _checked_evidence(settings)
    return array("i", numbers)


def _checked_evidence(settings: "list[object]") -> "list[int]":
    numbers = _checked_fields(settings)
    first = evidence.SETTINGS_SIZE
    if len(numbers) < first or len(numbers) != first + 3 * numbers[evidence.THRESHOLDS]:
        raise ValueError("a rule's evidence has the wrong length")
    for place in range(first, len(numbers), 3):
        _within(numbers[place], 0, evidence.FEATURE_COUNT - 1)
    return numbers


def _checked_terms(terms: "list[object]", channels: int) -> "array[int]":
    checked = [_within(terms[0] if terms else 0, 1, WEIGHT_LIMIT)]
    if len(terms) % 2 == 0 or len(terms) > 2 * MOST_INPUTS + 1:
        raise ValueError(f"a sum has {len(terms)} terms")
    for at in range(1, len(terms), 2):
        checked += [_within(terms[at], 0, channels - 1), _within(terms[at + 1], -WEIGHT_LIMIT, WEIGHT_LIMIT)]
    return array("i", checked)


def _checked_fields(given: "list[Any]") -> "list[int]":
    # Every wake from a deep sleep checks the rules, and these calls are much quicker than one for each field.
    if set(map(type, given)) == {int} and min(given) >= -_FIELD_LIMIT and max(given) <= _FIELD_LIMIT:
        return list(given)
    return [_within(field, -_FIELD_LIMIT, _FIELD_LIMIT) for field in given]


def _within(number: object, low: int, high: int) -> int:
    if not isinstance(number, int) or not low <= number <= high:
        raise ValueError(f"{number} is not a whole number from {low} to {high}")
    return number
