"""The result of a rehearsal, and the comparison of its ticks with the trainer's replay."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from motefuse.arrays import Flags, Ints
from motefuse.codes import CERTAIN, DECISION_NAMES, UNKNOWN
from motefuse_deploy.rehearsal.losses import Losses
from motefuse_trainer.replay.network import Replay


@dataclass(frozen=True)
class MisreadCell:
    """A cell of the log that the head reads differently when it comes as a message."""

    tick: int
    channel: str
    text: str
    in_log: float | None  # None is a failed read
    at_head: float | None


@dataclass(frozen=True)
class RadioUse:
    """What one LoRaWAN node took of the air."""

    node: str
    airtime_seconds_a_day: float
    downlinks_a_day: float


@dataclass(frozen=True)
class Rehearsal:
    ticks: int
    mismatches: int  # ticks in which the head's reading, decision or message differed from the replay
    first_mismatch_tick: int | None
    messages: int  # reports, counted at the broker or, on LoRaWAN, at the head and without repeats
    expected_messages: int
    seconds: float
    first_misread: MisreadCell | None = None
    # These four are of the LoRaWAN node with the most airtime, if there is one.
    busiest_node: str | None = None
    airtime_seconds_a_day: float | None = None  # as its modem measured it, with joins, repeats and statuses
    every_reading_airtime_seconds_a_day: float | None = None  # if it sent its readings in each tick
    downlinks_a_day: float | None = None
    violations: tuple[str, ...] = ()  # each rule of the LoRaWAN network that was broken, as a sentence
    losses: Losses | None = None  # if packets were lost on purpose

    @property
    def agrees(self) -> bool:
        if self.violations or self.first_misread:
            return False
        if self.losses:
            return self.losses.first_missed_tick is None
        return self.mismatches == 0 and self.messages == self.expected_messages


def mismatched_ticks(
    expected: Replay, decisions: Ints, probability: Ints, published: Sequence[Mapping[str, Any]]
) -> Flags:
    """Flag each tick in which the rehearsal differed from the replay.

    A tick differs if the head's own decision or probability does, or if the last decision that a subscriber
    had received by then does.
    """
    wrong: Flags = (decisions != expected.decisions) | (probability != expected.probability)
    believed, since = UNKNOWN, 0
    for message in published:
        tick = message["tick"]
        wrong[since:tick] |= expected.decisions[since:tick] != believed
        believed, since = DECISION_NAMES.index(message["decision"]), tick
        chance = None if believed == UNKNOWN else expected.probability[tick] / CERTAIN
        wrong[tick] |= believed != expected.decisions[tick] or message["probability"] != chance
    wrong[since:] |= np.not_equal(expected.decisions[since:], believed)
    return wrong
