"""Running the firmware's rule over one channel, and recording fields of its state."""

import numpy as np

from motefuse.arrays import Flags, Ints, Longs
from motefuse.codes import OFF
from motefuse.jit import kernel
from motefuse_node.rule.fields import STATE_SIZE, WORD
from motefuse_node.rule.step import step_node
from motefuse_node.rule.warm_up import count_silence
from motefuse_node.rule.word import KNOWN


def record_state(
    rule: Ints, counts: Ints, fields: Longs, recorded: Ints, known: Flags, heartbeat_ticks: int = 1
) -> None:
    """Fill `recorded`, `[ticks, fields]`, and `known`. Ticks in an outage are left as they are.

    The channel is on a node of its own, whose heartbeat changes only the value in the field WORD.
    """
    states, now = np.zeros((1, STATE_SIZE), np.int32), np.empty(1, np.int32)
    _run_channel(rule[None], states, now, counts, heartbeat_ticks, fields, recorded, known)


@kernel
def _run_channel(
    rules: Ints,
    states: Ints,
    now: Ints,
    counts: Ints,
    heartbeat_ticks: int,
    fields: Longs,
    recorded: Ints,
    known: Flags,
) -> None:
    assert len(now) == 1  # which lets the compiler leave out the loops over a node's channels
    quiet = heartbeat_ticks
    for tick in range(len(counts)):
        now[0] = counts[tick]
        if now[0] <= OFF:
            quiet = heartbeat_ticks
            count_silence(rules[0], states[0], 1)
            continue
        quiet = step_node(rules, states, now, quiet, heartbeat_ticks)  # type: ignore[arg-type]
        known[tick] = states[0, WORD] & KNOWN
        for column in range(len(fields)):
            recorded[tick, column] = states[0, fields[column]]
