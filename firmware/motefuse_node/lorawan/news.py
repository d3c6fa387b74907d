"""Which reports are news, and which of the unconfirmed ones a node keeps and a packet carries.

A receipt confirms every change up to its tick, though the head may have had only the most alarming of them.
So a backlog here has just the last two changes, and a few earlier peaks.
"""

from motefuse_node.backlog import CRITICAL, URGENT
from motefuse_node.channels import RAISED
from motefuse_node.rule.evidence import NAT, has_moved
from motefuse_node.rule.fields import EVIDENCE, FEATURE, GUARD_HOME, LEVEL, STEP
from motefuse_node.rule.word import BIT, FLAG_BITS, FLAG_MASK, KNOWN, TRIPPED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from motefuse_node.backlog import Backlog

    Change = list[Any]

# A change has a backlog's four fields, and then: all its raised flags in one number; whether it is milder
# than the change before it; and for how many ticks it held, which is 0 while it is the latest.
TICK, WORDS, _RANK, _WEIGHT, _FLAGS, _IS_MILDER, HELD = range(7)
_MOST_PEAKS = 3
_CALM = 1  # the weight of words that are not alarming at all
_WEIGHT_OF_A_NAT = 4


def has_changed(rules: "Sequence[Sequence[int]]", before: "Sequence[int]", words: "Sequence[int]") -> bool:
    """Whether the rule would report these words for their own sake, and not only as a heartbeat."""
    for rule, old, new in zip(rules, before, words):
        if (old ^ new) & FLAG_MASK:
            return True
        if old != new and (
            rule[FEATURE] != EVIDENCE or has_moved(new >> FLAG_BITS, old >> FLAG_BITS, rule[STEP])
        ):
            return True
    return False


def summed_evidence(rules: "Sequence[Sequence[int]]", words: "Sequence[int]") -> int:
    return sum([word >> FLAG_BITS for rule, word in zip(rules, words) if rule[FEATURE] == EVIDENCE])


def add(
    backlog: "Backlog",
    tick: int,
    packed: bytes,
    rules: "Sequence[Sequence[int]]",
    before: "Sequence[int]",
    words: "Sequence[int]",
) -> bool:
    """Keep a change. Returns whether losing it could leave a false `clear`."""
    old, new, changes = _judge(rules, before), _judge(rules, words), backlog.changes
    if changes:
        changes[-1][HELD] = tick - changes[-1][TICK]
    is_no_worse = _covers(old, new)
    backlog.add(tick, packed, new[_RANK], new[_WEIGHT])
    changes[-1] += [new[_FLAGS], int(is_no_worse and not _covers(new, old)), 0]
    _prune(changes)
    return not is_no_worse or any(one & ~other & KNOWN for one, other in zip(before, words))


def complete(changes: "list[Change]") -> None:
    """Add the fields that a change lacks if it was saved before the board moved from Wi-Fi."""
    for change, following in zip(changes, changes[1:] + changes[-1:]):
        if len(change) <= HELD:
            change += [1, 0, following[TICK] - change[TICK]]


def peaks(changes: "Sequence[Change]") -> "list[Change]":
    """The earlier changes that the latest does not stand for, the most alarming first."""
    return sorted([one for one in changes[:-1] if not _covers(changes[-1], one)], key=_alarm, reverse=True)


def lasting(changes: "Sequence[Change]", report_tick: int) -> "list[Change]":
    """The latest change, if it is alarming and began before the report, which does not say since when."""
    if not changes or changes[-1][TICK] >= report_tick or _is_calm(changes[-1]):
        return []
    return [changes[-1][:HELD] + [report_tick - changes[-1][TICK]]]


def _is_calm(change: "Change") -> bool:
    return bool(change[_WEIGHT] == _CALM and not change[_FLAGS])


def _judge(rules: "Sequence[Sequence[int]]", words: "Sequence[int]") -> "Change":
    """A change with only its rank, its weight and its flags."""
    rank, weight, flags = URGENT, _CALM, 0
    for rule, word in zip(rules, words):
        flags = flags << FLAG_BITS | word & RAISED
        if word & TRIPPED:
            rank = CRITICAL
        if word & BIT:
            weight += 1
        elif word >> FLAG_BITS and rule[FEATURE] != EVIDENCE:
            home = rule[GUARD_HOME] if rule[FEATURE] == LEVEL else 0
            weight += abs((word >> FLAG_BITS) - home) // (rule[STEP] + 1)
    if (evidence := summed_evidence(rules, words)) > NAT:
        weight += evidence * _WEIGHT_OF_A_NAT // NAT
    return [0, b"", rank, weight, flags]


def _covers(one: "Change", other: "Change") -> bool:
    """Whether the first is at least as alarming in every way."""
    return bool(one[_WEIGHT] >= other[_WEIGHT] and one[_FLAGS] | other[_FLAGS] == one[_FLAGS])


def _alarm(change: "Change") -> "tuple[int, ...]":
    return change[_RANK], change[_WEIGHT], change[HELD], change[TICK]


def _prune(changes: "list[Change]") -> None:
    if len(changes) > 2 and _is_calm(changes[-3]):
        del changes[-3]
    if len(earlier := changes[:-2]) <= _MOST_PEAKS:
        return
    top = max(earlier, key=_alarm)
    others = [one for one in earlier if one is not top]
    # Of separate peaks the oldest goes, as it has had the most chances to arrive.
    lesser = [
        one
        for one in others
        if one[_IS_MILDER] or any(later[TICK] > one[TICK] and _covers(later, one) for later in changes)
    ]
    changes.remove(min(lesser, key=_alarm) if lesser else others[0])
