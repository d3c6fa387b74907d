"""The sites that a seed can draw, as networks that are built by hand.

Every channel is calm at 0. Above 10 it sets its bit, above 50 it is past its hard limit, and a few ticks
far from 0 trip its guard.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from motefuse.alarm_policy import ESSENTIAL, Policy
from motefuse.bundle import Bundle
from motefuse.limits_bundle import limits_bundle
from motefuse.models.enn import POSITION_BITS, POSITION_LIMIT
from motefuse.models.softmax import EXP_ONE
from motefuse.network import Network
from motefuse.rules import given_checks
from motefuse.site.lorawan import Lorawan, Modem
from motefuse.site.schema import Channel, Node, Site

CLUSTER = "main"
PERIOD_SECONDS = 10
RESOLUTION = 0.1
RAISED, PAST_LIMIT, PAST_GUARD = 20.0, 60.0, -100.0
BOARDS = ("tank", "pipe")
BARE = "door"  # a channel, and its node, whose sensor publishes bare readings
VERSIONS = 3  # of a site's bundle. They have different rules, and make the same decisions.


class Design(NamedTuple):
    model: str  # "one bit" alarms, "two bits" must agree, or "values"
    confirm_ticks: int
    clear_ticks: int
    rise_ticks: int
    hold_ticks: int
    heartbeat_ticks: int
    recorder_ticks: int
    has_bare_channel: bool
    has_sleeper: bool
    runs_site_file: bool  # the head is started with `--site`, and the detector is pushed to it
    period_seconds: int = PERIOD_SECONDS
    lorawan: Lorawan | None = None
    on_lorawan: tuple[str, ...] = ()  # nodes

    @classmethod
    def draw(cls, random):
        return cls(
            model=random.choice(["one bit", "one bit", "two bits", "two bits", "values"]),
            confirm_ticks=random.choice([1, 1, 4]),
            clear_ticks=random.choice([1, 3]),
            rise_ticks=random.choice([1, 1, 2]),
            hold_ticks=random.choice([0, 0, 2]),
            heartbeat_ticks=random.choice([6, 6, 10, 24]),
            recorder_ticks=random.choice([0, 0, 40]),
            has_bare_channel=random.random() < 0.3,
            has_sleeper=random.random() < 0.25,
            runs_site_file=random.random() < 0.15,
        )


@cache
def site_of(design):
    nodes = {"ph": "tank", "chlorine": "tank", "flow": "pipe"}
    if design.has_bare_channel:
        nodes[BARE] = BARE
    own = {"pipe": Node(sleep=True)} if design.has_sleeper else {}
    for number, name in enumerate(design.on_lorawan):
        own[name] = Node(sleep=design.has_sleeper, lorawan=Modem(dev_eui=f"{number + 1:016x}", tx=0, rx=1))
    return Site(
        period_seconds=design.period_seconds,
        heartbeat_ticks=design.heartbeat_ticks,
        grace_ticks=2,
        recorder_ticks=design.recorder_ticks,
        upload_ticks=design.recorder_ticks // 4,
        nodes=own,
        lorawan=design.lorawan,
        channels={
            name: Channel(node=node, resolution=RESOLUTION, alarm_above=50) for name, node in nodes.items()
        },
    )


@cache
def site_file_bundle(design, edits):
    """What `run --site` starts from, once the file has been edited so many times."""
    site = site_of(design)
    edited = replace(site.channels["ph"], unit=f"unit {edits}")
    return limits_bundle(replace(site, channels=site.channels | {"ph": edited}))


@cache
def bundle_of(design, version=0):
    site = site_of(design)
    channels = len(site.channels)
    rule = replace(given_checks(site.channels["ph"], site.period_seconds), guard_width=300, guard_ticks=3)
    if design.model == "values":
        model, tables = "enn", _boxes(channels)
        rule = replace(rule, sends_value=True, step=5 + version)
    else:
        model, tables = "logistic", _vote(channels, 1 if design.model == "one bit" else 2)
        rule = replace(rule, high=100 + version, rise_ticks=design.rise_ticks, hold_ticks=design.hold_ticks)
    policy = Policy(
        high=10_001,
        low=6000,
        confirm_ticks=design.confirm_ticks,
        clear_ticks=design.clear_ticks,
        reliance=[ESSENTIAL] * channels,
    )
    return Bundle.of(Network(site, (rule,) * channels, model, tables, policy))


def _vote(channels, needed):
    return {
        "weights": np.tile(np.int32([0, 32]), (channels, 1)),
        "bias": np.int32([0]),
        "sigmoid": np.int32([100] * needed + [9000]),
    }


def _boxes(channels):
    """The quiet class is at 0, and the alarm class has a box for each channel that is raised alone."""
    raised = np.eye(channels, dtype=np.int32) * (round(RAISED / RESOLUTION) << POSITION_BITS)
    centres = np.stack([np.zeros_like(raised), raised])
    return {
        "centres": centres,
        "half_widths": np.full_like(centres, 50 << POSITION_BITS),
        "bounds": np.tile(np.int32([-POSITION_LIMIT, POSITION_LIMIT]), (channels, 1)),
        "standing": np.int32([0, 1]),
        "sharpness": np.int32([1024]),
        "exp": np.int32([EXP_ONE, 0]),
    }
