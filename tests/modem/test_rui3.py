"""The RUI3 driver against the fake modem, and each of the two against the regions' figures."""

import random
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modem import stories
from modem.bench import HOUR, KEY, SETTINGS, Bench
from motefuse.lorawan.regions import FRAME_BYTES, REGIONS, airtime_seconds
from motefuse.site.lorawan import Lorawan, Modem
from motefuse.site.schema import Channel, Node, Site
from motefuse_deploy.flashing.modem_settings import modem_settings
from motefuse_deploy.rehearsal import fake_modem
from motefuse_node.lorawan.rui3_lines import LONGEST_LINE, LineReader, parse_downlink

new_bench = partial(Bench, fake_modem.FakeModem)
LINES = [
    b"OK",
    b"AT_ERROR",
    b"AT_BUSY_ERROR",
    b"AT_PARAM_ERROR",
    b"AT_COMMAND_NOT_FOUND",
    b"AT_NO_NETWORK_JOINED",
    b"AT_APPKEY=" + KEY.encode(),
    b"AT+NJS=1",
    b"+EVT:JOINED",
    b"+EVT:JOIN_FAILED_TX_TIMEOUT",
    b"+EVT:TX_DONE",
    b"+EVT:RX_1:-70:8:UNICAST:2:",
    b"Restricted_Wait_-1_ms",
    b"Restricted_Wait_99999999999999_ms",
    b"Current Work Mode: LoRaWAN.",
]


@pytest.mark.parametrize("story", stories.STORIES)
def test_on_cpython(story):
    getattr(stories, story)(new_bench)


def test_the_same_stories_on_micropython(micropython):
    code = f"""
import sys
sys.path += {[str(Path(__file__).parents[1]), str(Path(fake_modem.__file__).parent)]}
import fake_modem
from modem import bench, stories
for story in stories.STORIES:
    getattr(stories, story)(lambda **settings: bench.Bench(fake_modem.FakeModem, **settings))
    print(story)
"""
    assert micropython(code, "1M").split() == stories.STORIES


@pytest.mark.parametrize(
    ("region", "factor"), [(name, factor) for name, region in REGIONS.items() for factor in region.data_rates]
)
def test_the_largest_packets_of_each_data_rate_pass_the_modem(region, factor):
    network = Lorawan(server="chirpstack", application="a", region=region, spreading_factor=factor)
    modem = Modem(dev_eui=SETTINGS["dev_eui"], tx=0, rx=1)
    site = Site(channels={"a": Channel(node="n")}, nodes={"n": Node(lorawan=modem)}, lorawan=network)
    bench, rate = new_bench(**modem_settings(site, "n", KEY)), network.data_rate(modem)
    bench.become_ready()
    join_ms = bench.fake.airtime_ms
    assert bench.fake.region == region and 0 <= bench.settings["join_airtime_ms"] - join_ms < 1
    bench.modem.send(2, bytes(rate.payload_bytes))
    bench.run(0.01, timeout_ms=10)
    seconds = airtime_seconds(rate.payload_bytes, factor)
    assert bench.fake.airtime_ms - join_ms == pytest.approx(1000 * seconds)
    assert seconds <= 0.4 or region in ("EU868", "IN865")
    if region != "AS923":  # whose second window takes 11 bytes
        bench.now_ms += bench.fake.next_event_ms()
    assert bench.fake.downlink(2, bytes(rate.downlink_bytes))
    bench.settle()
    assert bench.heard == ["joined", (2, bytes(rate.downlink_bytes), -90), True] and not bench.fake.violations


@pytest.mark.parametrize(("size", "factor", "expected_ms"), [(0, 7, 46.3), (10, 9, 205.8), (51, 12, 2793.5)])
def test_airtimes_are_the_published_ones(size, factor, expected_ms):
    assert fake_modem.airtime_ms(size + FRAME_BYTES, factor) == pytest.approx(expected_ms, abs=0.05)
    assert 1000 * airtime_seconds(size, factor) == pytest.approx(expected_ms, abs=0.05)


def test_the_fake_refuses_and_counts_what_a_board_must_not_do():
    bench = new_bench()
    bench.fake.on_join = lambda *keys: True

    def answer(command, seconds=0):
        bench.fake.write(command + b"\r\n")
        bench.now_ms += 1000 * seconds
        return bench.fake.read(1000).split()

    assert answer(b"AT+SEND=2:00") == [b"AT_NO_NETWORK_JOINED"]
    assert answer(b"AT+JOIN", 10) == [b"OK", b"+EVT:JOINED"]
    assert not bench.fake.downlink(2, b"a")
    assert answer(b"AT+SEND=2:00") == [b"OK"]
    assert not bench.fake.downlink(2, bytes(52)) and bench.fake.downlink(2, b"\xab")
    assert answer(b"AT+SEND=2:00", 10) == [b"AT_BUSY_ERROR", b"+EVT:TX_DONE", b"+EVT:RX_1:-90:7:UNICAST:2:ab"]
    answers = [answer(b"AT+JOIN", 10) for _ in range(24)]
    assert answers[-1][0].startswith(b"Restricted_Wait_") and not bench.fake.joined
    assert bench.fake.violations == {"not_joined": 1, "busy": 1, "downlink_size": 1, "join_backoff": 1}


@given(st.lists(st.tuples(st.sampled_from(LINES) | st.binary(), st.integers(0, 3000)), max_size=12))
def test_whatever_a_modem_says_each_uplink_ends_once_and_the_driver_recovers(interruptions):
    bench, asked = new_bench(), 0
    for line, pause_ms in interruptions:
        if bench.modem.ready:
            bench.modem.send(2, b"a")
            asked += 1
        bench.stray += line + b"\r\n"
        bench.modem.serve(0)
        bench.run(pause_ms / 200, timeout_ms=pause_ms)
    bench.become_ready(HOUR)
    assert sum(isinstance(one, bool) for one in bench.heard) == asked
    bench.now_ms += 30_000
    if bench.send() != [True]:
        bench.become_ready(HOUR)
        assert bench.send() == [True]


@given(
    st.integers(1, 223), st.binary(min_size=1, max_size=242), st.integers(-150, 0), st.binary(), st.integers()
)
def test_a_downlink_is_read_after_any_noise_however_it_is_cut_up(port, payload, signal_dbm, noise, seed):
    bench, sizes = new_bench(), random.Random(seed)
    event = f"+EVT:RX_2:{signal_dbm}:-12:UNICAST:{port}:{payload.hex()}".encode()
    content, reader, lines = noise * 100 + b"\r\n\xfe" + event + b"\r\n", LineReader(bench), []
    while content:
        size = sizes.randint(1, 300)
        bench.stray, content = content[:size], content[size:]
        lines += reader.read()
    assert parse_downlink(lines[-1]) == (port, payload, signal_dbm) and max(map(len, lines)) <= LONGEST_LINE


@pytest.mark.parametrize(
    "rest", [b"UNICAST:2:0", b"UNICAST:2:0g", b"UNICAST:2:", b"UNICAST:0:00", b"MULTICAST:2:00", b"2:00"]
)
def test_a_damaged_or_foreign_downlink_is_dropped(rest):
    assert parse_downlink(b"+EVT:RX_1:-70:8:" + rest) is None
