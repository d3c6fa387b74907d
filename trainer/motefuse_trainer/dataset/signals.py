"""A recording's signals: its counts as the firmware conditions them for the features and the guard."""

import numpy as np

from motefuse.arrays import Ints, Longs
from motefuse.codes import OFF
from motefuse.jit import kernel
from motefuse.rules import given_checks, rule_table
from motefuse.site.schema import Channel
from motefuse_node.rule.fields import STATE_SIZE
from motefuse_node.rule.kinds import condition


def signal_of(channel: Channel, period_seconds: float, counts: Ints, starts: Longs | None = None) -> Ints:
    """One channel's signal, in recordings that begin at `starts`.

    OFF and ABSENT stay as they are, and other ticks with no signal are FAILED.
    """
    rule = rule_table([given_checks(channel, period_seconds)])[0]
    signal = counts.copy()
    for part in [signal] if starts is None else np.split(signal, starts[1:]):
        _condition(rule, np.zeros(STATE_SIZE, np.int32), part)
    return signal


@kernel
def _condition(rule: Ints, state: Ints, values: Ints) -> None:
    for tick in range(len(values)):
        signal = condition(rule, state, values[tick])  # type: ignore[arg-type]
        if values[tick] > OFF:
            values[tick] = signal
