import dataclasses
import json
import os
import socket

import numpy as np
import pytest
from msgspec.structs import replace

from command import attempt, motefuse, refusal
from hand_network import hand_network
from lorawan.link_bench import site_traffic
from motefuse.bundle import Bundle
from motefuse.codes import ALARM, CLEAR, OFF, UNKNOWN
from motefuse.site.lorawan import Lorawan, Modem
from motefuse.site.schema import Node
from motefuse.site.sources import LorawanSensor
from motefuse_deploy.rehearsal import rehearse
from motefuse_deploy.rehearsal.losses import Outcomes, compare_links
from motefuse_node.rule.counts import FAILED
from motefuse_trainer.dataset.timeline import Timeline
from shared_data import shared


def radio_bundle(nodes, radios, sensors=(), period_seconds=60, recorder_ticks=0, **settings):
    lorawan = Lorawan(**{"server": "chirpstack", "application": "a", "region": "EU868"} | settings)
    network = hand_network(
        nodes,
        period_seconds=period_seconds,
        heartbeat_ticks=30,
        recorder_ticks=recorder_ticks,
        lorawan=lorawan,
    )
    modems = {name: Node(lorawan=Modem(dev_eui=f"{at:016x}", tx=0, rx=1)) for at, name in enumerate(radios)}
    source, channels = LorawanSensor(dev_eui="f" * 16, field="level"), network.site.channels
    sourced = {name: replace(channels[name], source=source) for name in sensors}
    site = replace(network.site, nodes=modems, channels=channels | sourced)
    return Bundle.of(dataclasses.replace(network, site=site))


def timeline_of(counts):
    return Timeline(np.array(counts, np.int32), np.arange(len(counts[0])))


def test_a_mixed_cluster_agrees_through_gaps_with_slots_of_several_ticks_and_spares_the_real_broker():
    rng = np.random.default_rng(0)
    levels = rng.choice([0, 101, 501, FAILED, OFF], (5, 200), p=[0.88] + [0.03] * 4)
    counts = np.repeat(levels, rng.integers(1, 12, 200), axis=1)
    counts[:, :9] = counts[:, 400:700] = counts[:2, 900:903] = counts[:, -30:] = OFF
    nodes = {"a": "river", "b": "river", "c": "well", "d": "shed", "e": "bought"}
    with socket.create_server(("127.0.0.1", 0)) as real_broker:
        address = f"mqtt://127.0.0.1:{real_broker.getsockname()[1]}"
        bundle = radio_bundle(nodes, ["river", "well"], "e", 5, 16, server="things_stack", broker=address)
        result = rehearse(bundle, timeline_of(counts))
        real_broker.setblocking(False)
        with pytest.raises(BlockingIOError):
            real_broker.accept()
    assert bundle.network.site.node_link("river").slot_ticks > 1
    assert (result.mismatches, result.violations, result.messages) == (0, (), result.expected_messages)
    assert result.agrees and result.busiest_node == "river" and result.downlinks_a_day > 0


@pytest.mark.slow
def test_a_node_that_joins_again_still_sends_its_report_in_time():
    counts = np.zeros((1, 2200))
    counts[:, 10:1200:50], counts[:, 1300:2100], counts[:, 2100] = 200, OFF, 200
    result = rehearse(radio_bundle({"level": "river"}, ["river"], downlinks_a_day=1), timeline_of(counts))
    assert result.agrees


@pytest.fixture
def river(tmp_path):
    """A bundle, and two days with an event of one tick in each 100."""
    bundle, events = radio_bundle({"level": "river"}, ["river"]), np.arange(2880) % 100 == 10
    bundle.save(tmp_path / "river.mfb")
    rows = [f"{60 * tick},{20 if event else 1},{int(event)}\n" for tick, event in enumerate(events)]
    (tmp_path / "log.csv").write_text("time,level,event\n" + "".join(rows))
    return bundle, np.int32([np.where(events, 200, 10)]), (tmp_path / "river.mfb", tmp_path / "log.csv")


def test_the_modem_measures_the_airtime_and_the_downlinks_that_the_trainer_works_out(river):
    bundle, counts, files = river
    found = json.loads(motefuse("rehearse", *files, "--json"))
    expected = site_traffic(bundle.network.site, bundle.network.rules, counts)["river"]
    assert (found["mismatches"], found["messages"], found["losses"]) == (0, expected.reports, None)
    one_join = 0.205824 / 2
    assert found["airtime_seconds_a_day"] == pytest.approx(expected.airtime_seconds_a_day + one_join)
    assert found["downlinks_a_day"] == pytest.approx(expected.downlinks_a_day, abs=0.5)
    assert found["every_reading_airtime_seconds_a_day"] == pytest.approx(1440 * 0.164864)


def test_events_of_one_tick_outlast_a_lossy_link_in_the_same_way_each_time(river):
    arguments = ("rehearse", *river[2], "--label", "event", "--loss", 0.3, "--seed", 1)
    losses = json.loads(motefuse(*arguments, "--json"))["losses"]
    events = losses["events"]
    assert (losses["labelled_events"], events["on_perfect_link"], events["missed"]) == (29, 29, 0)
    assert events == losses["alarms"] and events["late"] > 0 and events["worst_delay_seconds"] >= 60
    assert f"29 on a perfect link: {events['in_time']} in time, {events['late']} late" in motefuse(*arguments)


@pytest.mark.slow
def test_a_node_that_forgets_a_lost_event_fails(river, edit_firmware):
    edit_firmware("lorawan/sender.py", "        return earlier\n", '        return b""\n')
    result = attempt("rehearse", *river[2], "--loss", 0.3)
    assert result.status == 1 and "was never raised" in result.err


@pytest.mark.slow
def test_a_packet_that_is_too_long_fails_with_that_reason(river, edit_firmware):
    edit_firmware("lorawan/rui3.py", "binascii.hexlify(payload)", "binascii.hexlify(payload + bytes(116))")
    assert "Node river sent a packet that is too long for its data rate" in refusal("rehearse", *river[2])


@pytest.mark.slow
def test_a_head_that_sends_too_many_downlinks_fails_with_that_reason(river, tmp_path, monkeypatch):
    fault = "from motefuse.lorawan.node_link import NodeLink\nNodeLink.downlinks_left = lambda *_: 10"
    (tmp_path / "sitecustomize.py").write_text(fault)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    assert "Node river was sent over 10 downlinks in a day" in refusal("rehearse", *river[2])


def test_loss_is_refused_with_no_lorawan_node_or_out_of_range(river):
    bundle_path, log = river[2]
    for share in ("20", "-0.1", "nan"):
        assert "such as 0.2" in refusal("rehearse", bundle_path, log, "--loss", share)
    Bundle.of(hand_network({"level": "river"}, period_seconds=60)).save(bundle_path)
    assert "this site has none" in refusal("rehearse", bundle_path, log, "--loss", 0.2)


def test_each_alarm_of_the_perfect_link_needs_one_of_its_own():
    site = radio_bundle({"level": "river"}, ["river"]).network.site
    perfect, lossy = np.full(1000, CLEAR), np.full(1000, CLEAR)
    for start in (100, 200, 220, 400, 990):
        perfect[start : start + 5] = ALARM
    lossy[102:110] = lossy[230] = lossy[408:411] = lossy[700:705] = ALARM
    lossy[800:803] = UNKNOWN
    losses = compare_links(site, perfect, lossy, [{"decision": "alarm", "tick": 230, "late": True}])
    assert losses.alarms == Outcomes(4, 1, 2, 1, 220, (2 + 30 + 8) * 60 / 3, 30 * 60)
    assert (losses.extra_alarms, losses.unknown_seconds, losses.perfect_unknown_seconds) == (1, 180, 0)


@pytest.mark.slow
def test_waters_nine_channels_on_one_node(tmp_path):
    names = ("Tp", "Cl", "pH", "Redox", "Leit", "Trueb", "Cl_2", "Fm", "Fm_2")
    site, bundle = tmp_path / "site.toml", tmp_path / "water.mfb"
    site.write_text(
        '[lorawan]\nserver = "chirpstack"\napplication = "a"\nregion = "EU868"\n'
        '[nodes.plant]\nlorawan = { dev_eui = "70b3d57ed0000001", tx = 0, rx = 1 }\n'
        + "".join(f'[channels.{name}]\nnode = "plant"\n' for name in names)
    )
    motefuse("train", shared("water/train.csv.gz"), "--label", "event", "--site", site, "-o", bundle)
    arguments = ("rehearse", bundle, shared("water/test.csv.gz"), "--label", "event", "--json")
    perfect = json.loads(motefuse(*arguments))
    assert perfect["mismatches"] == 0 and perfect["airtime_seconds_a_day"] < 30
    events = json.loads(motefuse(*arguments, "--loss", 0.2))["losses"]["events"]
    assert events["on_perfect_link"] > 0 and events["missed"] == 0
