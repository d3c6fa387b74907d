"""A recording's signals: its counts as the firmware conditions them for the features and the guard."""

import numpy as np

from motefuse.arrays import Ints
from motefuse.codes import OFF
from motefuse.jit import kernel
from motefuse.rules import given_checks, rule_table
from motefuse.site.schema import Site
from motefuse_node.rule.fields import STATE_SIZE
from motefuse_node.rule.kinds import condition


def signals_of(site: Site, counts: Ints) -> Ints:
    """`[channels, ticks]`, like `counts`. An outage stays OFF, and other ticks with no signal are FAILED."""
    rules = rule_table([given_checks(channel, site.period_seconds) for channel in site.channels.values()])
    signals = np.array(counts, order="C")
    _condition(rules, signals)
    return signals


@kernel
def _condition(rules: Ints, values: Ints) -> None:
    for channel in range(len(rules)):
        rule, state = rules[channel], np.zeros(STATE_SIZE, np.int32)
        for tick in range(values.shape[1]):
            signal = condition(rule, state, values[channel, tick])  # type: ignore[arg-type]
            if values[channel, tick] != OFF:
                values[channel, tick] = signal
