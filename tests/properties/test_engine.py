"""What holds for every model, on any reports."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from motefuse.bundle import Bundle
from motefuse.codes import ALARM, CERTAIN, CLEAR, LOST, SILENT
from motefuse.engine import Engine
from motefuse_node.rule.counts import FEATURE_LIMIT
from motefuse_node.rule.word import BIT, FLAG_BITS, GUARD, KNOWN, LIMIT, TRIPPED
from parsers import STORED


def reports_for(network):
    values = st.integers(-FEATURE_LIMIT, FEATURE_LIMIT) | st.integers(-300, 300)
    known = (
        values.map(lambda value: value << FLAG_BITS | KNOWN)
        if network.rules[0].sends_value
        else st.sampled_from([KNOWN, KNOWN | BIT])
    )
    word = known | st.sampled_from([SILENT] * 6 + [LOST, 0, GUARD, KNOWN | LIMIT])
    return st.lists(
        st.lists(word, min_size=len(network.rules), max_size=len(network.rules)), min_size=1, max_size=30
    )


@pytest.mark.parametrize("model", ["vote", "logistic", "enn", "slstm"])
@settings(max_examples=60)
@given(data=st.data())
def test_decisions_are_safe_and_do_not_depend_on_blocks_or_other_clusters(model, data):
    network = Bundle.load(STORED / "1" / f"{model}.mfb").network
    timeout = network.site.heartbeat_ticks + network.site.grace_ticks
    ticks = data.draw(reports_for(network)) + [[SILENT] * len(network.rules)] * (timeout + 1)
    reports = np.int32(ticks)[:, None]
    whole = Engine(network).advance(reports)

    engine, both = Engine(network, 2), np.concatenate([reports[::-1], reports], axis=1)
    cuts = sorted({0, len(reports), *data.draw(st.lists(st.integers(0, len(reports)), max_size=5))})
    parts = [engine.advance(both[start:end]) for start, end in pairwise(cuts)]
    for field, expected in zip(zip(*parts, strict=True), whole, strict=True):
        assert (np.concatenate(field)[:, 1:] == expected).all()

    decisions, known = whole.decisions[:, 0], (whole.held[:, 0] & KNOWN).mean(axis=1)
    assert not (decisions[known < 0.5] == CLEAR).any() and known[-1] == 0
    assert (decisions[(whole.held[:, 0] & TRIPPED).any(axis=1)] == ALARM).all()
    assert 0 <= whole.probability.min() <= whole.probability.max() <= CERTAIN
