"""Choosing how far evidence must move before a node sends it."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from motefuse.arrays import Ints
from motefuse.jit import kernel
from motefuse.rules import Rule
from motefuse.site.schema import Site
from motefuse_node.rule.evidence import NAT, has_moved
from motefuse_node.rule.word import FLAG_BITS, KNOWN
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.fitting.features import channel_words
from motefuse_trainer.parallel import map_on_cores

_READINGS_A_MESSAGE, _MESSAGES_A_DAY, _MESSAGES_A_HEARTBEAT = 40, 36, 1.5
# A larger step would hide events, so a site whose events need more messages than the allowance gets them.
_STEPS = np.round(NAT * np.geomspace(1 / 8, 2, 21)).astype(int).tolist()


def allowance(site: Site) -> float:
    """The messages that a channel may send by default, for each reading."""
    return max(
        1 / _READINGS_A_MESSAGE,
        _MESSAGES_A_DAY * site.period_seconds / 86_400,
        _MESSAGES_A_HEARTBEAT / site.heartbeat_ticks,
    )


def evidence_words(dataset: Dataset, rules: Sequence[Rule]) -> Ints:
    """Words `[channels, ticks]` whose value is the evidence, which a heartbeat in every tick keeps exact."""
    exact = dataclasses.replace(dataset, site=replace(dataset.site, heartbeat_ticks=1))
    return np.array(map_on_cores(lambda at: channel_words(exact, at, rules[at]), range(len(rules))))


def with_steps(dataset: Dataset, rules: Sequence[Rule], least: int = 0) -> tuple[Rule, ...]:
    """Give every channel the smallest step with which they keep within the allowance, on average.

    The step is the same in log-odds, so the messages go to the channels that say most about events.
    """
    if not dataset.persistent:
        return tuple(replace(rule, step=_STEPS[0]) for rule in rules)
    words = evidence_words(dataset, rules)
    allowed = allowance(dataset.site) * np.count_nonzero(words & KNOWN)
    low, high = 0, len(_STEPS) - 1
    while low < high:
        middle = (low + high) // 2
        messages = sum(_count_messages(own, _STEPS[middle], dataset.site.heartbeat_ticks) for own in words)
        low, high = (low, middle) if messages <= allowed else (middle + 1, high)
    return tuple(replace(rule, step=max(least, _STEPS[low])) for rule in rules)


@kernel
def _count_messages(words: Ints, step: int, heartbeat_ticks: int) -> int:
    messages = sent = quiet_ticks = 0
    for word in words:
        if word & KNOWN:
            quiet_ticks += 1
            if quiet_ticks >= heartbeat_ticks or has_moved(word >> FLAG_BITS, sent, step):
                messages, sent, quiet_ticks = messages + 1, word >> FLAG_BITS, 0
    return messages
