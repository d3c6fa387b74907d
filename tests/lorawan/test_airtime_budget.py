"""Training fits each LoRaWAN node within its airtime."""

from pathlib import Path

import msgspec
import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import motefuse_trainer as trainer
from lorawan.link_bench import site_traffic
from motefuse.errors import MotefuseError
from motefuse.site.schema import Site
from motefuse_deploy.commands.tune import tune
from motefuse_trainer.dataset.timeline import lay_out
from motefuse_trainer.fitting.adjustments import adjusted
from motefuse_trainer.fitting.airtime_budget import has_room
from motefuse_trainer.models.bits.links import Links
from motefuse_trainer.replay.airtime import every_reading_seconds_a_day
from motefuse_trainer.report import battery
from motefuse_trainer.research import simulate

LOG = simulate("water", rows=3 * 1440)
FAR = {"chlorine": "far", "redox": "far"}
MIXED = FAR | {"pH": "near", "turbidity": "near"}
WATER = Path(__file__).resolve().parents[3] / "shared/data/water"
MODEM = {"dev_eui": "0102030405060708", "tx": 0, "rx": 1}


def site_of(nodes, heartbeat_ticks=None, period_seconds=60, **network):
    far = {"lorawan": MODEM} | ({"heartbeat_ticks": heartbeat_ticks} if heartbeat_ticks else {})
    document = {
        "period_seconds": period_seconds,
        "channels": {name: {"node": node} for name, node in nodes.items()},
        "nodes": {"far": far},
        "lorawan": {"server": "chirpstack", "application": "a", "region": "EU868"} | network,
    }
    return msgspec.convert(document, Site)


def sent_seconds_a_day(training, network=None):
    """With other losses than those that training drew, and with the packets of the start."""
    network = network or training.bundle.network
    counts = lay_out(training.logs[0], network.site).counts
    return site_traffic(network.site, network.rules, counts, 0.2, seed=7)["far"].airtime_seconds_a_day


@pytest.fixture(scope="module")
def mixed():
    return trainer.train(LOG, "event", site=site_of(MIXED, airtime_seconds_a_day=15))


def test_only_the_lorawan_node_of_a_mixed_site_is_made_quieter(mixed):
    free = trainer.train(LOG, "event", site=site_of(MIXED, airtime_seconds_a_day=800))
    assert sent_seconds_a_day(mixed) < 15 < sent_seconds_a_day(free)
    tight, loose = mixed.bundle.network, free.bundle.network
    assert tight.rules[2:] == loose.rules[2:] and tight.rules[0].step > loose.rules[0].step
    assert tight.site.node_heartbeat_ticks("near") == 60
    assert mixed.held_out.messages < free.held_out.messages


def test_a_site_with_no_lorawan_node_has_no_airtime_and_keeps_its_rules():
    radio = site_of(FAR, airtime_seconds_a_day=1)
    sites = msgspec.structs.replace(radio, nodes={}), msgspec.structs.replace(radio, nodes={}, lorawan=None)
    beside, plain = (trainer.train(LOG.drop("event"), site=site) for site in sites)
    assert beside.bundle.network.rules == plain.bundle.network.rules
    assert beside.airtime_seconds_a_day is plain.airtime_seconds_a_day is None


def test_an_evaluation_warns_when_a_busier_log_passes_the_budget(mixed):
    busy = LOG.with_columns(pl.when(pl.int_range(pl.len()) % 20 > 9).then(pl.col("redox")))
    assert any("node far takes" in one for one in trainer.evaluate(mixed.bundle, busy, "event").warnings)
    assert not any("airtime" in one for one in mixed.warnings)


def test_the_report_has_the_airtime_and_no_battery_life_from_the_costs_of_wifi(mixed, tmp_path):
    mixed.write_report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert f'"airtime_seconds_a_day":{mixed.airtime_seconds_a_day}' in page
    assert "no estimate on LoRaWAN" in page and battery.lives(mixed.bundle.network, "near", 24)


def test_a_message_factor_below_one_leaves_a_lorawan_node_alone(mixed):
    network = mixed.bundle.network
    tuned = adjusted(network, None, None, 0.5)
    assert tuned.rules[:2] == network.rules[:2] and tuned.site.nodes["far"] == network.site.nodes["far"]
    assert tuned.site.node_heartbeat_ticks("near") == 30


@pytest.mark.parametrize(
    ("network", "is_lengthened"), [({"spreading_factor": 12}, True), ({"region": "US915"}, False)]
)
def test_with_no_labels_a_slow_link_has_a_longer_heartbeat_and_says_so(network, is_lengthened):
    training = trainer.train(LOG.drop("event"), site=site_of(FAR, **network))
    ticks = training.bundle.network.site.node_heartbeat_ticks("far")
    assert 0 < training.airtime_seconds_a_day <= 25.5
    assert (ticks > 60) == is_lengthened == any("its death can take" in note for note in training.notes)
    slot_ticks = training.bundle.network.site.node_link("far").slot_ticks
    assert training.in_sample.dead_node_seconds == 60 * (3 * ticks + slot_ticks - 1 + 5)


def test_a_vote_fits_its_airtime_also_after_tune_lowers_its_thresholds(tmp_path):
    LOG.write_csv(tmp_path / "log.csv")
    site = site_of(FAR, airtime_seconds_a_day=10)
    training = trainer.train(tmp_path / "log.csv", "event", site=site, model="vote")
    training.bundle.save(tmp_path / "a.mfb")
    keen = adjusted(training.bundle.network, None, 0.3, None)
    arguments = [str(tmp_path / "a.mfb"), "-o", str(tmp_path / "b.mfb"), "--threshold-factor", "0.3"]
    CliRunner().invoke(tune, arguments, catch_exceptions=False)
    tuned = trainer.Bundle.load(tmp_path / "b.mfb").network
    assert max(sent_seconds_a_day(training), sent_seconds_a_day(training, tuned)) < 10
    assert sent_seconds_a_day(training, keen) > 10


def test_a_heartbeat_that_the_user_set_and_that_cannot_fit_is_refused():
    with pytest.raises(MotefuseError, match=r"heartbeats of node far .* Remove heartbeat_ticks"):
        trainer.train(LOG, "event", site=site_of(FAR, heartbeat_ticks=60, spreading_factor=12))


def test_a_node_that_overfills_a_packet_is_refused_before_any_fitting():
    copies = {f"copy{number}": pl.col("pH") for number in range(12)}
    site, steps = site_of(dict.fromkeys(copies, "far"), spreading_factor=12), []
    with pytest.raises(MotefuseError, match="more channels than fit in a LoRaWAN packet"):
        trainer.train(LOG.with_columns(**copies), "event", site=site, progress=steps.append)
    assert not steps


def test_a_sum_may_not_overfill_a_packet_or_lengthen_a_slot():
    nine = dict.fromkeys("abcdefghi", "far")
    assert has_room(site_of(FAR), "far", 14, 1) and has_room(site_of(MIXED), "near", 14, 99)
    assert not has_room(site_of(nine), "far", 14, 1)
    assert not has_room(site_of(FAR, period_seconds=3600, spreading_factor=12), "far", 14, 9)


def test_a_held_bit_is_lost_only_with_all_the_heartbeats_of_a_timeout():
    assert Links.of(site_of(MIXED)).arrives == pytest.approx(1 - np.array([0.008, 0.008, 0, 0]))
    assert Links.of(site_of(MIXED), sends_bits=False).perfect


def test_sending_every_reading_costs_a_packet_in_each_tick():
    # 18 bytes and LoRaWAN's 13 are 60.25 symbols of 4.096 ms.
    site = site_of(dict.fromkeys("abcdefghi", "far"))
    assert every_reading_seconds_a_day(site, "far") == pytest.approx(1440 * 60.25 * 0.004096)


@pytest.mark.slow
@pytest.mark.skipif(not WATER.exists(), reason="the water logs are not here")
def test_the_nine_channels_of_water_take_under_30_seconds_a_day():
    names = ["Tp", "Cl", "pH", "Redox", "Leit", "Trueb", "Cl_2", "Fm", "Fm_2"]
    training = trainer.train(WATER / "train.csv.gz", "event", site=site_of(dict.fromkeys(names, "far")))
    later = trainer.evaluate(training.bundle, WATER / "test.csv.gz", "event")
    assert max(training.airtime_seconds_a_day, later.airtime_seconds_a_day) < 30
    assert later.caught == later.events
