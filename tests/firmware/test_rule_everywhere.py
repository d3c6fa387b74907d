"""The rule is written once. These check that it means the same wherever it runs."""

import json
import operator
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import motefuse
import motefuse_node
from motefuse.codes import SILENT
from motefuse.evidence_rule import Evidence
from motefuse.head.detection.report import decode_words
from motefuse.jit import kernel
from motefuse.rules import NEVER, Rule, rule_table
from motefuse.site.schema import MAX_TICKS, Channel, Site
from motefuse_node import frame
from motefuse_node.rule import evidence
from motefuse_node.rule.counts import COUNT_LIMIT, FAILED, FEATURE_LIMIT, FRACTION_BITS
from motefuse_node.rule.fields import ANGLE, EVIDENCE, FEATURE_COUNT, PLAIN, STATE_SIZE, TOTAL
from motefuse_node.rule.step import step_channel, step_node
from motefuse_node.rule.warm_up import start_afresh
from motefuse_trainer.replay.network import Nodes

HEARTBEAT_TICKS = 25


def random_evidence(rng, number, scale):
    """`number(low, high, usual)` draws a field."""
    most, usual = evidence.VALUE_LIMIT, scale << FRACTION_BITS

    def sizes(count, usual=usual):
        return tuple(abs(number(-most, most, usual)) if rng.random() < 0.85 else 0 for _ in range(count))

    def weight():
        return number(-evidence.EVIDENCE_LIMIT, evidence.EVIDENCE_LIMIT, 4 * evidence.NAT)

    def bounds():
        return sizes(2, int(rng.choice([3, usual >> 6, usual >> 4])))

    below, above, change_clip, usual_change, usual_swing = sizes(5)
    thresholds = tuple(
        (int(rng.integers(evidence.FEATURE_COUNT)), number(-most, most, usual), weight())
        for _ in range(rng.choice([0, 5, 30, evidence.MOST_THRESHOLDS], p=[0.1, 0.45, 0.4, 0.05]))
    )
    return Evidence(
        stride=number(1, most, 4), home=number(-most, most, usual), mean_below=below, mean_above=above,
        change_clip=change_clip, usual_change=usual_change, usual_swing=usual_swing, baseline_clips=sizes(3),
        novelty_weight=number(0, evidence.NAT, evidence.NAT), swing_bounds=bounds(), distance_bounds=bounds(),
        reading_bounds=bounds(), level_bounds=bounds(), shift_bounds=bounds(), base=weight(),
        thresholds=thresholds,
    )  # fmt: skip


def random_channel(rng, ticks):
    """A rule and its counts, at one scale, with each field sometimes at an end of its range."""
    scale = int(rng.choice([20, 5000, COUNT_LIMIT]))

    def number(low, high, usual=scale):
        return int(rng.choice([low, high, *np.clip(rng.integers(-usual, usual, 4), low, high)]))

    def band(limit):
        return (
            sorted([number(-limit, limit), number(-limit, limit)]) if rng.random() < 0.4 else (-limit, limit)
        )

    (valid_low, valid_high), (limit_low, limit_high) = band(COUNT_LIMIT), band(COUNT_LIMIT)
    sends_value, inside = (rng.random(2) < 0.5).tolist()
    feature = int(rng.choice([*range(FEATURE_COUNT), EVIDENCE]))
    rule = Rule(
        sends_value=sends_value, feature=feature, inside=inside,
        evidence=random_evidence(rng, number, scale) if feature == EVIDENCE else None,
        baseline_shift=number(0, 20, 10), baseline_clip=number(1, COUNT_LIMIT),
        low=number(-NEVER, NEVER), high=number(-NEVER, NEVER), hysteresis=number(0, FEATURE_LIMIT),
        rise_ticks=number(1, MAX_TICKS, 4), hold_ticks=number(0, MAX_TICKS, 6), step=number(0, FEATURE_LIMIT),
        valid_low=valid_low, valid_high=valid_high, limit_low=limit_low, limit_high=limit_high,
        flat_ticks=number(0, MAX_TICKS, 8), guard_home=number(-COUNT_LIMIT, COUNT_LIMIT),
        guard_width=number(0, FEATURE_LIMIT), guard_ticks=number(1, MAX_TICKS, 5),
        drift_counts=number(0, FEATURE_LIMIT), drift_ticks=number(1, MAX_TICKS, 5),
        limit_release=number(0, FEATURE_LIMIT), limit_delay_ticks=number(0, MAX_TICKS, 4),
        kind=int(rng.choice([PLAIN, PLAIN, TOTAL, ANGLE])), turn_counts=number(1, COUNT_LIMIT),
        turn_ticks=number(1, MAX_TICKS, 200), forget_ticks=number(0, MAX_TICKS, 12),
    )  # fmt: skip
    levels = rng.integers(-scale, scale, ticks)
    extreme = rng.random(ticks) < 0.3
    levels[extreme] = rng.choice([-COUNT_LIMIT, COUNT_LIMIT, FAILED], extreme.sum())
    # Some levels last, so that slow means reach them and baselines jump to them.
    lengths = np.where(rng.random(ticks) < 0.03, 150, rng.integers(1, 12, ticks))
    return rule, np.repeat(levels, lengths)[:ticks].astype(np.int32)


def compiled_frames(rules, counts):
    channels = {f"c{place}": Channel(node="n", resolution=1) for place in range(len(rules))}
    nodes = Nodes(Site(period_seconds=1, heartbeat_ticks=HEARTBEAT_TICKS, channels=channels), rules)
    table = rule_table(rules).tolist()
    content = bytearray(frame.words_bytes(table))
    for tick, words in enumerate(np.concatenate([reports for _, reports, _ in nodes.run(counts)]).tolist()):
        if words[0] != SILENT:
            frame.encode_words(content, table, [[word] for word in words])
            assert decode_words(bytes(content), table) == words
            yield f"{tick}:{content.hex()}"


def test_micropython_and_numba_send_equal_frames(micropython, tmp_path):
    rng = np.random.default_rng(0)
    expected = []
    with (tmp_path / "nodes").open("w") as file:
        for _ in range(200):
            rules, counts = zip(*(random_channel(rng, 300) for _ in range(rng.integers(1, 5))), strict=True)
            print(json.dumps([rule_table(rules).tolist(), np.transpose(counts).tolist()]), file=file)
            expected += compiled_frames(rules, np.array(counts))
    sent = micropython(f"""
import json, micropython
from array import array
from motefuse_node import frame
from motefuse_node.rule.fields import STATE_SIZE
from motefuse_node.rule.step import step_node
for line in open({str(tmp_path / "nodes")!r}):
    rules, rows = json.loads(line)
    rules = [array("i", fields) for fields in rules]
    states = [array("i", [0] * STATE_SIZE) for _ in rules]
    content = bytearray(frame.words_bytes(rules))
    quiet = {HEARTBEAT_TICKS}
    for tick, counts in enumerate(rows):
        micropython.heap_lock()
        quiet = step_node(rules, states, counts, quiet, {HEARTBEAT_TICKS})
        frame.encode_words(content, rules, states)
        micropython.heap_unlock()
        if quiet == 0:
            print(str(tick) + ":" + content.hex())
""")
    assert sent.split() == expected
    assert 5_000 < len(expected) < 50_000


@kernel
def compiled_states(fields, counts, afresh_tick):
    states = np.zeros((len(counts), STATE_SIZE), np.int32)
    state = np.zeros(STATE_SIZE, np.int32)
    for tick in range(len(counts)):
        if tick == afresh_tick:
            start_afresh(state)
        step_channel(fields, state, counts[tick])
        for field in range(STATE_SIZE):
            states[tick, field] = state[field]
    return states


def test_micropython_and_numba_keep_equal_states_through_a_fresh_start(micropython, tmp_path):
    rng = np.random.default_rng(2)
    expected = []
    with (tmp_path / "channels").open("w") as file:
        for _ in range(300):
            (rule, counts), afresh_tick = random_channel(rng, 400), int(rng.integers(200))
            (fields,) = rule_table([rule])
            print(json.dumps([fields.tolist(), counts.tolist(), afresh_tick]), file=file)
            expected += compiled_states(fields, counts, afresh_tick)[::21].tolist()
    states = micropython(f"""
import json, micropython
from array import array
from motefuse_node.rule.fields import STATE_SIZE
from motefuse_node.rule.step import step_channel
from motefuse_node.rule.warm_up import start_afresh
for line in open({str(tmp_path / "channels")!r}):
    fields, rows, afresh_tick = json.loads(line)
    fields, state = array("i", fields), array("i", [0] * STATE_SIZE)
    for tick, counts in enumerate(rows):
        micropython.heap_lock()
        if tick == afresh_tick:
            start_afresh(state)
        step_channel(fields, state, counts)
        micropython.heap_unlock()
        if tick % 21 == 0:
            print(list(state))
""")
    assert list(map(json.loads, states.splitlines())) == expected
    assert len({state[evidence.LATEST] for state in expected}) > 200


class Small(int):
    """An integer that refuses any result that a board would have to allocate."""

    def __new__(cls, value):
        if not -(1 << 30) <= value < 1 << 30:
            raise OverflowError(value)
        return super().__new__(cls, value)


def _checked(operation):
    plain = getattr(int, f"__{operation}__")
    setattr(Small, f"__{operation}__", lambda *operands: Small(plain(*operands)))


for _operation in ("add", "sub", "mul", "floordiv", "mod", "lshift", "rshift", "and", "or"):
    _checked(_operation)
    _checked(f"r{_operation}")
_checked("neg")
_checked("abs")


class Smalls(list):
    def __getitem__(self, place):
        return Small(super().__getitem__(place))


def run_small(rule, counts, afresh_tick=None):
    fields, state = Smalls(rule_table([rule])[0].tolist()), Smalls([0] * STATE_SIZE)
    for tick, now in enumerate(counts):
        if tick == afresh_tick:
            start_afresh(state)
        step_node([fields], [state], [Small(now)], tick % HEARTBEAT_TICKS, HEARTBEAT_TICKS)


def test_arithmetic_stays_within_31_bits():
    rng = np.random.default_rng(1)
    for _ in range(200):
        rule, counts = random_channel(rng, 150)
        run_small(rule, counts.tolist(), afresh_tick=rng.integers(150))


@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize("bound", [1, evidence.VALUE_LIMIT >> 4, evidence.VALUE_LIMIT])
@pytest.mark.parametrize("afresh_tick", [None, 0])
def test_evidence_stays_within_31_bits_as_far_from_home_as_can_be(side, bound, afresh_tick):
    bounds = {name: (bound, bound) for name in Evidence.__struct_fields__ if name.endswith("_bounds")}
    settings = Evidence(home=side * evidence.VALUE_LIMIT, novelty_weight=evidence.NAT, **bounds)
    near, far = side * COUNT_LIMIT, -side * COUNT_LIMIT
    counts = [far] * 200 + [near, far] * 50 + [near] * 200 + [far] * 20
    run_small(Rule(sends_value=True, feature=EVIDENCE, evidence=settings), counts, afresh_tick)


@pytest.mark.parametrize(
    "operation", [operator.floordiv, operator.mod, operator.add, operator.rshift, operator.or_]
)
def test_the_31_bit_check_follows_a_result_from_either_side(operation):
    assert type(operation(Small(7), 2)) is type(operation(7, Small(2))) is Small


def test_the_31_bit_check_notices_a_rule_that_overflows(monkeypatch):
    monkeypatch.setattr("motefuse_node.rule.step.FRACTION_BITS", 8)
    with pytest.raises(OverflowError):
        run_small(Rule(), [-COUNT_LIMIT] * 5 + [COUNT_LIMIT])


def test_editing_the_rule_or_an_inlined_function_leaves_no_stale_compiled_copy(tmp_path):
    for package in (motefuse, motefuse_node):
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(package.__file__).parent, tmp_path / package.__name__, ignore=ignore)
    (tmp_path / "shared.py").write_text("""
from motefuse.jit import inlined

@inlined
def scaled(counts):
    return counts * 1
""")
    (tmp_path / "probe.py").write_text("""
from motefuse.jit import kernel
from motefuse_node.rule.counts import to_counts
from shared import scaled

@kernel
def counts(reading):
    return scaled(to_counts(reading, 1.0))

print(counts(2.25), "cached" if counts.stats.cache_hits else "compiled")
""")

    def probe():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(
            [sys.executable, "-B", tmp_path / "probe.py"], env=environment, text=True
        )

    assert [probe(), probe()] == ["2 compiled\n", "2 cached\n"]
    source = tmp_path / "motefuse_node" / "rule" / "counts.py"
    source.write_text(source.read_text().replace("floor(steps + 0.5)", "floor(steps + 0.9)"))
    assert probe() == "3 compiled\n"
    source = tmp_path / "shared.py"
    source.write_text(source.read_text().replace("* 1", "* 10"))
    assert probe() == "30 compiled\n"
