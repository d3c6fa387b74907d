"""A sleeping node: that it does sleep, keeps its period and its state, and is awake for as long as we say."""

from itertools import pairwise
from pathlib import Path

import pytest

from command import motefuse
from emulated import sleeping
from emulated.rig import LIKE_ESP32
from emulated.sleeping import ADC, DEEP_SECONDS, DS18B20, LIGHT_SECONDS, NODE, SHT4X
from motefuse.site.schema import load_site
from motefuse_trainer.report import battery


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    return tmp_path_factory.mktemp("bundles")


@pytest.fixture
def reports(broker):
    with sleeping.confirming(broker) as heard:
        yield heard


@pytest.fixture
def sleeper(broker, reports, bundles, node_files, power_on):
    """`sleeper(sensors, period_seconds, files)` starts a node with a bundle that was trained by default."""

    def start(sensors, period_seconds, extra_files):
        sleeping.write_site(Path("site.toml"), sensors)
        if not (bundle := bundles / f"{len(sensors)}.mfb").exists():
            sleeping.write_log(Path("log.csv"), len(sensors))
            motefuse(
                "train", "log.csv", "--site", "site.toml", "--label", "event", "--no-report", "-o", bundle
            )
        files = node_files(broker, NODE, "--site", "site.toml", "--bundle", bundle)
        files = sleeping.with_period(files, period_seconds) | extra_files
        return power_on(broker, files, usb=False, speed=20 * period_seconds)

    return start


def check_estimate(awake_ms, period_seconds):
    deep, channels = period_seconds == DEEP_SECONDS, list(load_site(Path("site.toml")).channels.values())
    estimate = battery.awake_ms(battery.ESP32 if deep else battery.PICO_W, channels, period_seconds, deep)
    assert awake_ms == pytest.approx(estimate, rel=0.25), "measure again, and correct the report's estimate"


@pytest.mark.parametrize(("period", "files"), [(LIGHT_SECONDS, {}), (DEEP_SECONDS, LIKE_ESP32)])
def test_it_sleeps_with_its_radio_off_keeps_its_period_and_reports_an_event(sleeper, reports, period, files):
    board = sleeper([DS18B20], period, files)
    board.set(at=(event_at := 15 * period - 2), celsius=30)
    awake_ms = sleeping.quiet_awake_ms(board, period)
    assert awake_ms <= sleeping.MOST_AWAKE_MS[period]
    check_estimate(awake_ms, period)
    assert len(board.seen("boot", cause="deep_sleep")) >= 13 if files else len(board.seen("boot")) == 1

    # The first sleep is left out, as a node learns how long its boot takes only from a wake.
    ticks = [event["time"] for event in board.seen("ds18b20")][1:14]
    assert [later - earlier for earlier, later in pairwise(ticks)] == pytest.approx([period] * 12, abs=0.05)
    assert ticks[-1] - ticks[0] == pytest.approx(12 * period, abs=0.05)

    woken = board.wait_for("radio", after=event_at, on=True)
    assert woken["time"] < event_at + 3 * period
    board.wait_for("radio", after=woken["time"], on=False)
    switches = board.seen("radio")
    for on, off in zip(switches[::2], switches[1::2], strict=False):
        assert (on["on"], off["on"]) == (True, False)
        assert off["awake"] - on["awake"] == pytest.approx(off["time"] - on["time"], abs=0.01)
    first, *_, last = reports
    assert last.boot == first.boot and last.tick > 15
    assert int.from_bytes(last.words[1:], "little", signed=True) > 0, "its evidence is for an event"


def test_an_esp32_with_a_short_period_sleeps_lightly(sleeper):
    board = sleeper([DS18B20], LIGHT_SECONDS, LIKE_ESP32)
    before, after = board.run_through([28, 38])
    assert after["awake"] - before["awake"] < 0.5
    assert len(board.seen("boot")) == 1


def test_a_quiet_wake_needs_none_of_the_networks_modules(sleeper):
    watch = b"""
import like_esp32, machine, sys
sleep = machine.deepsleep
def deepsleep(duration_ms):
    with open("modules", "w") as file:
        file.write(" ".join(sys.modules))
    sleep(duration_ms)
machine.deepsleep = deepsleep
"""
    board = sleeper([ADC], DEEP_SECONDS, {"boot.py": watch})
    board.cut_power(at=1.5 * DEEP_SECONDS, off_seconds=1e9)
    board.wait_for("reset", cause="power")
    modules = board.files()["modules"].decode()
    assert "motefuse_node.node" in modules and "mqtt" not in modules and "wifi" not in modules


@pytest.mark.parametrize(
    ("sensors", "period", "files"),
    [
        ([ADC] * 9, DEEP_SECONDS, LIKE_ESP32),
        pytest.param([ADC] * 9, LIGHT_SECONDS, {}, marks=pytest.mark.slow),
        pytest.param([SHT4X], LIGHT_SECONDS, {}, marks=pytest.mark.slow),
        pytest.param([SHT4X], DEEP_SECONDS, LIKE_ESP32, marks=pytest.mark.slow),
    ],
)
def test_the_estimate_holds_for_other_nodes(sleeper, sensors, period, files):
    check_estimate(sleeping.quiet_awake_ms(sleeper(sensors, period, files), period), period)
