"""From a model's class probabilities to the probability of an alarm, and the class that a decision names."""

from collections.abc import Sequence

import numpy as np

from motefuse.arrays import Flags, Ints, Longs
from motefuse.codes import CERTAIN

_SIMILAR_CLASSES = 3  # the most alarm classes that one event is taken to be split between


def alarm_probability(probabilities: Ints, alarms: Sequence[int]) -> Ints:
    """The sum of the three likeliest alarm classes. The classes are on the last axis.

    A sum of them all would let many unlikely classes outweigh a likelier quiet one. An event that is like no
    class is spread over many, so the result is at least 1 - P(quiet) / P(the likeliest alarm class).
    """
    alarming = probabilities[..., list(alarms)]
    if len(alarms) <= _SIMILAR_CLASSES:
        return np.asarray(alarming.sum(axis=-1, dtype=np.int32))
    likeliest = np.sort(alarming)[..., -_SIMILAR_CLASSES:]
    quiet = probabilities.sum(axis=-1) - alarming.sum(axis=-1)
    lead = CERTAIN * (likeliest[..., -1] - quiet) // np.maximum(likeliest[..., -1], 1)
    return np.asarray(np.maximum(likeliest.sum(axis=-1), lead), np.int32)


def named_class(probabilities: Ints, alarms: Sequence[int], in_alarm: Flags, low: int) -> Longs:
    """The likeliest alarm class in an alarm, and otherwise the likeliest quiet one.

    While a probability above the policy's `low` waits to be confirmed, it is the likeliest class of all.
    """
    is_alarm = np.isin(np.arange(probabilities.shape[-1]), alarms)
    waiting = ~in_alarm & (alarm_probability(probabilities, alarms) > low)
    allowed = (is_alarm == in_alarm[..., None]) | waiting[..., None]
    return np.asarray(np.where(allowed, probabilities, -1).argmax(axis=-1))
