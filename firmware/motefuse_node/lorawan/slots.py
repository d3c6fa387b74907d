"""A node reports only in its slots. This filter follows the rule, on a board and in the trainer's replay."""

from motefuse_node.rule.fields import WORD
from motefuse_node.rule.word import BIT, KNOWN, TRIPPED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import MutableSequence, Sequence


def is_slot(tick: int, slot_ticks: int) -> bool:
    """A node's first tick is 1, and is a slot."""
    return (tick - 1) % slot_ticks == 0


def step_slot(
    states: "Sequence[Sequence[int]]",
    reported: "MutableSequence[int]",
    kept: "MutableSequence[int]",
    is_due: bool,
    in_slot: bool,
) -> bool:
    """Returns whether the node reports in this tick, and then `reported` has the words.

    `is_due` is the rule's wish to report. `kept` has the flags that each channel has raised since the last
    report, and then one more number, which is 1 while a report waits for a slot.
    """
    channels = len(reported)
    if is_due:
        kept[channels] = 1
        for channel in range(channels):
            kept[channel] |= states[channel][WORD] & ~reported[channel] & (BIT | TRIPPED)
    if not (in_slot and kept[channels]):
        return False
    kept[channels] = 0
    for channel in range(channels):
        word = states[channel][WORD]
        reported[channel] = word | kept[channel] | (KNOWN if kept[channel] & BIT else 0)
        kept[channel] = 0
        if reported[channel] != word:
            kept[channels] = 1  # the next slot says that the trip is over
    return True
