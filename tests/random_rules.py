"""Rules that use every feature, readings to try them on, and the frames that the trainer makes of them."""

import json

import numpy as np

from motefuse.codes import SILENT
from motefuse.evidence_rule import Evidence
from motefuse.head.detection.report import decode_words
from motefuse.rules import NEVER, Rule, rule_table
from motefuse.site.schema import MAX_TICKS, Channel, Site
from motefuse_node import frame
from motefuse_node.rule import evidence
from motefuse_node.rule.counts import COUNT_LIMIT, FAILED, FEATURE_LIMIT, FRACTION_BITS
from motefuse_node.rule.fields import ANGLE, EVIDENCE, FEATURE_COUNT, PLAIN, TOTAL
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


# For MicroPython. It prints the frames of the file that `write_random_nodes` wrote, and may not allocate.
PRINT_FRAMES = f"""
import json, micropython
from array import array
from motefuse_node import frame
from motefuse_node.rule.fields import STATE_SIZE
from motefuse_node.rule.step import step_node
for line in open("nodes"):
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
"""


def write_random_nodes(folder, nodes, seed=0):
    """Write the file for PRINT_FRAMES, and return the frames that it should print."""
    rng, expected = np.random.default_rng(seed), []
    with (folder / "nodes").open("w") as file:
        for _ in range(nodes):
            rules, counts = zip(*(random_channel(rng, 300) for _ in range(rng.integers(1, 5))), strict=True)
            print(json.dumps([rule_table(rules).tolist(), np.transpose(counts).tolist()]), file=file)
            expected += compiled_frames(rules, np.array(counts))
    return expected
