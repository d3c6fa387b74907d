"""From a log to the live network, through the commands."""

import json

import polars as pl
import pytest

from command import motefuse
from motefuse_trainer.scenarios.water import water
from shared_data import shared


def assert_rehearsal_matches(folder, training_log, later, *flags):
    later.write_csv(folder / "later.csv")
    motefuse("train", training_log, *flags, "-o", folder / "site.mfb")
    motefuse("predict", folder / "site.mfb", folder / "later.csv", "-o", folder / "out.csv")
    rows = pl.read_csv(folder / "out.csv")
    result = json.loads(motefuse("rehearse", folder / "site.mfb", folder / "later.csv", "--json"))
    assert (result["mismatches"], result["messages"]) == (0, rows["messages"].sum())


def read(name):
    return pl.read_csv(shared(name), infer_schema=False)


@pytest.mark.parametrize("model", ["vote", "logistic", "enn", "slstm"])
def test_a_generated_log_with_an_outage(tmp_path, model):
    log = water(rows=14_000, seed=3)
    log.head(11_000).write_csv(tmp_path / "earlier.csv")
    later = pl.concat([log.slice(11_000, 500), log.slice(11_800)])
    assert_rehearsal_matches(tmp_path, tmp_path / "earlier.csv", later, "--label", "event", "--model", model)
    assert {"alarm", "clear"} <= set(pl.read_csv(tmp_path / "out.csv")["decision"])


@pytest.mark.parametrize("rows", [12_000, pytest.param(None, marks=pytest.mark.slow)])
def test_water(tmp_path, rows):
    later = read("water/test.csv.gz").slice(0, rows)
    assert_rehearsal_matches(tmp_path, shared("water/train.csv.gz"), later, "--label", "event")


@pytest.mark.parametrize("rows", [5500, pytest.param(None, marks=pytest.mark.slow)])
def test_room_with_several_channels_on_each_node(tmp_path, rows):
    later = read("room/test.csv").slice(0, rows)
    site = "".join(f'[channels.{name}]\nnode = "{name[:2]}"\n' for name in later.columns[1:-1])
    (tmp_path / "site.toml").write_text(site)
    flags = ("--label", "event", "--site", tmp_path / "site.toml")
    assert_rehearsal_matches(tmp_path, shared("room/train.csv"), later, *flags)


def test_the_demo_says_that_it_is_simulated_and_shows_its_alarms():
    output = motefuse("demo")
    for expected in ("simulated", " alarm ", "Events caught  7 of 7", "0 between", "train log.csv"):
        assert expected in output


def test_the_fire_demo_names_the_class_of_each_fire():
    output = motefuse("demo", "fire")
    for expected in ("likeliest smouldering", "likeliest open fire", "Events caught  6 of 6", "0 between"):
        assert expected in output
