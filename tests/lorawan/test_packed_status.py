"""A node's status, packed by the firmware and expanded by the head."""

import contextlib
import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from motefuse.head.health.checks import NodeHealth
from motefuse.lorawan.status import expand_status
from motefuse_deploy.flashing.chips import identify
from motefuse_deploy.operating.cluster_state import NodeStatus
from motefuse_node.lorawan.status import LEAST_ROOM, pack_status

CHANNELS = ["pH", "Trübung", "flow"]
USUAL = {
    "rules": 0xFEDCBA,
    "refused": None,
    "firmware": "0.2.0",
    "chip": "Generic ESP32S3 module with ESP32S3",
    "update": None,
    "reset": "deepsleep",
    "crash": None,
    "safe_mode": False,
    "stored": True,
    "signal_dbm": -104,
    "battery_volts": 3.625,
    "free_bytes": 51_200,
}
TROUBLED = USUAL | {
    "refused": "they need newer firmware: a rule uses feature 9",
    "crash": "OSError: 5 °C",
    "safe_mode": True,
    "stored": False,
    "ran_until": [65_535, 4_000_000_000],
    "faults": {"pH": "OSError: [Errno 19] ENODEV", "Trübung": "ValueError: bad"},
}


def sent(status, room):
    packed = pack_status(status, room)
    assert len(packed) <= room
    return json.loads(expand_status(packed, CHANNELS))


@pytest.mark.parametrize(("status", "room"), [(USUAL, 13), (TROUBLED, 222)])
def test_a_status_with_room_arrives_whole(status, room):
    assert sent(status, room) == status | {"state": "online", "chip": "A board with ESP32S3"}
    assert identify(sent(status, room)["chip"]).name == "ESP32-S3"


def test_with_little_room_each_trouble_is_named_and_the_refusal_gets_the_text():
    status = sent(TROUBLED, 35)
    assert (status["refused"], status["crash"]) == ("they nee...", "...")
    assert status["faults"] == {"pH": "...", "Trübung": "..."}


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.text(min_size=1),
    st.dictionaries(st.sampled_from(CHANNELS), st.text()),
    st.floats(allow_nan=False),
    st.integers(LEAST_ROOM, 222),
)
def test_any_status_fits_any_room(refusal, faults, volts, room):
    status = sent(TROUBLED | {"refused": refusal, "faults": faults, "battery_volts": volts}, room)
    assert status["refused"] and refusal.startswith(status["refused"].removesuffix("..."))
    assert status.get("faults", {}).keys() <= faults.keys()


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.integers(0, 60), st.binary(max_size=40))
def test_any_bytes_give_a_usable_status_or_a_value_error(kept, rest):
    expanded = None
    with contextlib.suppress(ValueError):
        expanded = expand_status(pack_status(TROUBLED, 60)[:kept] + rest, CHANNELS)
    if expanded:
        for kind in NodeHealth, NodeStatus:
            msgspec.json.decode(expanded, type=kind)


def test_micropython_packs_the_same_bytes(micropython):
    cases = [(USUAL, 35), (TROUBLED, 35), (TROUBLED, 222), ({"rules": None, "refused": None}, 35)]
    printed = micropython(f"""
from motefuse_node.lorawan.status import pack_status
for status, room in {cases}:
    print(pack_status(status, room).hex())
""")
    assert printed.split() == [pack_status(*case).hex() for case in cases]
