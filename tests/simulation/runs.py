"""Running one seed, and telling its story."""

import json
import logging
from typing import NamedTuple

from motefuse.head.detection.report import decode_report
from motefuse.mqtt import topics
from motefuse_node.config import REPORT, ROOT_TOPIC
from simulation.oracle.promises import breaches
from simulation.scenario import Scenario
from simulation.sites import CLUSTER
from simulation.world import World


class Run(NamedTuple):
    world: World
    breaches: list[str]


def run_seed(seed, folder):
    """`folder` is for the head's lock. Nothing else is written there."""
    return run_world(World(Scenario.draw(seed), folder), breaches)


def run_world(world, judge):
    logging.disable()
    try:
        world.run()
        return Run(world, judge(world))
    finally:
        logging.disable(logging.NOTSET)
        world.head.disk.discard()


def story(run, more_lines=()):
    """Every event, fault and message in order of time, and then the verdict. Each line has its time."""
    world = run.world
    lines = [
        (one.start, f"EVENT {one.channels} at {one.level} until {one.end:.1f}")
        for one in world.scenario.events
    ]
    lines += [
        (one.start, f"FAULT {one.target}: {one.kind} until {one.end:.1f}") for one in world.faults.happened
    ]
    lines += [
        (time, f"  {topic} {_shown(topic, payload)}")
        for time, topic, payload in world.broker.log
        if topic.startswith(ROOT_TOPIC)
    ]
    lines += more_lines
    timeline = [f"{time:8.2f} {text}" for time, text in sorted(lines, key=lambda line: line[0])]
    return "\n".join([str(world.design), *timeline, *(run.breaches or ["Every promise was kept."])])


def _shown(topic, payload):
    if topic == topics.decision(CLUSTER):
        fields = json.loads(payload)
        return " ".join(f"{key}={fields[key]}" for key in ("decision", "seq", "late", "because", "missing"))
    if topic.endswith(f"/{REPORT}"):
        report = decode_report(payload)
        earlier = [f"{tick}:{words.hex()}" for tick, words in report.earlier]
        return (
            f"{report.words.hex()} boot={report.boot} rules={report.rule_id} seq={report.sequence} "
            f"tick={report.tick} late={report.late} flags={report.delivery:#x} {earlier}"
        )
    if payload.isascii() and payload.decode().isprintable():
        return payload[:120].decode()
    return payload[:60].hex(" ")
