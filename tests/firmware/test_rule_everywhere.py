"""The rule is written once. These check that it means the same wherever it runs."""

import json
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
from motefuse.head.detection.report import decode_words
from motefuse.rules import NEVER, Rule, rule_table
from motefuse.site.schema import MAX_TICKS, Channel, Site
from motefuse_node import frame
from motefuse_node.rule.counts import COUNT_LIMIT, FAILED, FEATURE_LIMIT
from motefuse_node.rule.fields import ANGLE, FEATURE_COUNT, PLAIN, STATE_SIZE, TOTAL
from motefuse_node.rule.step import step_channel
from motefuse_trainer.replay.network import Nodes

HEARTBEAT_TICKS = 25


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
    rule = Rule(
        sends_value=sends_value, feature=int(rng.integers(FEATURE_COUNT)), inside=inside,
        baseline_shift=number(0, 20, 10), baseline_clip=number(1, COUNT_LIMIT),
        low=number(-NEVER, NEVER), high=number(-NEVER, NEVER), hysteresis=number(0, FEATURE_LIMIT),
        rise_ticks=number(1, MAX_TICKS, 4), hold_ticks=number(0, MAX_TICKS, 6), step=number(0, FEATURE_LIMIT),
        valid_low=valid_low, valid_high=valid_high, limit_low=limit_low, limit_high=limit_high,
        flat_ticks=number(0, MAX_TICKS, 8), guard_home=number(-COUNT_LIMIT, COUNT_LIMIT),
        guard_width=number(0, FEATURE_LIMIT), guard_ticks=number(1, MAX_TICKS, 5),
        drift_counts=number(0, FEATURE_LIMIT), drift_ticks=number(1, MAX_TICKS, 5),
        limit_release=number(0, FEATURE_LIMIT), limit_delay_ticks=number(0, MAX_TICKS, 4),
        kind=int(rng.choice([PLAIN, PLAIN, TOTAL, ANGLE])), turn_counts=number(1, COUNT_LIMIT),
        turn_ticks=number(1, MAX_TICKS, 200),
    )  # fmt: skip
    levels = rng.integers(-scale, scale, ticks)
    extreme = rng.random(ticks) < 0.3
    levels[extreme] = rng.choice([-COUNT_LIMIT, COUNT_LIMIT, FAILED], extreme.sum())
    return rule, np.repeat(levels, rng.integers(1, 12, ticks))[:ticks].astype(np.int32)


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
    assert 10_000 < len(expected) < 50_000


class Small(int):
    """An integer that refuses any result that a board would have to allocate."""

    def __new__(cls, value):
        if not -(1 << 30) <= value < 1 << 30:
            raise OverflowError(value)
        return super().__new__(cls, value)


for (
    _operation
) in "add radd sub rsub mul rmul lshift rlshift rshift rrshift mod floordiv and rand or ror neg abs".split():  # noqa: SIM905
    _plain = getattr(int, f"__{_operation}__")
    setattr(Small, f"__{_operation}__", lambda *operands, plain=_plain: Small(plain(*operands)))


class Smalls(list):
    def __getitem__(self, place):
        return Small(super().__getitem__(place))


def run_small(rule, counts):
    fields, state = Smalls(rule_table([rule])[0].tolist()), Smalls([0] * STATE_SIZE)
    for now in counts:
        step_channel(fields, state, Small(now))


def test_arithmetic_stays_within_31_bits():
    rng = np.random.default_rng(1)
    for _ in range(150):
        rule, counts = random_channel(rng, 100)
        run_small(rule, counts.tolist())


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
