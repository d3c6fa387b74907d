import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import load_iris, load_wine
from sklearn.model_selection import train_test_split

import motefuse_trainer as trainer
from command import motefuse, refusal
from motefuse.mqtt import topics
from motefuse_trainer.models.enn.boxes import Boxes, refine
from motefuse_trainer.research import simulate
from shared_data import shared
from simulation.head import VirtualHead

# The ten samples and three matter elements that the paper prints: temperature, smoke and CO, from 0 to 1.
SAMPLES = np.array(
    [
        [0.2, 0.45, 0.95, 0.5, 0.14, 0.1, 0.42, 0.15, 0.03, 0.1],
        [0.42, 0.18, 0.2, 0.55, 0.1, 0.52, 0.2, 0.08, 0.14, 0.14],
        [0.48, 0.75, 0.75, 0.7, 0.52, 0.14, 0.1, 0.23, 0.4, 0.2],
    ]
).T.copy()
LEVELS = "HHHHMMMLLL"
INTERVALS = {
    "L": [[0, 0.625], [0, 0.52], [0, 0.63]],
    "M": [[0.1, 0.67], [0.1, 0.69], [0.14, 0.66]],
    "H": [[0.1, 1], [0.13, 1], [0.1, 1]],
}
CHANNELS = ("temperature", "smoke", "CO")


def as_log(samples, labels=None, names=None):
    log = pl.DataFrame(np.array(samples, float), schema=names).with_row_index("time")
    return log if labels is None else log.with_columns(level=pl.Series(list(labels)))


@pytest.fixture
def papers_site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = 'period_seconds = 1\n[policy]\nconfirm_channel = "smoke"\nconfirm_above = 0.3\n'
    for level, intervals in INTERVALS.items():
        text += f"[classes.{level}]\nalarm = {str(level == 'H').lower()}\n"
        text += "".join(
            f"intervals.{name} = {each}\n" for name, each in zip(CHANNELS, intervals, strict=True)
        )
    Path("site.toml").write_text(text)
    motefuse("train", "--model", "enn", "--site", "site.toml", "-o", "site.mfb")
    return trainer.Bundle.load("site.mfb")


def test_the_papers_intervals_stand_alone(papers_site):
    classes = [trainer.predict(papers_site, as_log([row], names=CHANNELS))["class"][0] for row in SAMPLES]
    assert "".join(classes) == "MHHHLHLLLL"
    assert json.loads(motefuse("inspect", "site.mfb", "--json"))["channels"]["smoke"]["intervals"]["M"] == [
        [0.1, 0.69]
    ]
    assert "0.13 to 1" in motefuse("inspect", "site.mfb")


def test_the_papers_training_reaches_all_ten():
    edges = np.array(list(INTERVALS.values()))[:, None]
    labels = np.int32(["LMH".index(level) for level in LEVELS])
    boxes = refine(
        Boxes(edges.mean(axis=3), np.diff(edges)[..., 0] / 2), SAMPLES, labels, [np.arange(10)] * 60, 0.1, 1
    )
    assert boxes.classify(SAMPLES).tolist() == labels.tolist()


def test_training_from_the_papers_intervals_reaches_all_ten(papers_site):
    as_log(SAMPLES, LEVELS, CHANNELS).write_csv("log.csv")
    motefuse("train", "log.csv", "--label", "level", "--model", "enn", "--site", "site.toml", "-o", "new.mfb")
    result = json.loads(motefuse("evaluate", "new.mfb", "log.csv", "--label", "level", "--json"))
    assert [result["confusion"][level][level] for level in "LMH"] == [3, 3, 4]


def test_smoke_alone_at_its_maximum_is_an_alarm(papers_site):
    assert trainer.predict(papers_site, as_log([[0.1, 1, 0.1]], names=CHANNELS))["decision"][0] == "alarm"
    trained = trainer.train(simulate("fire"), "event", model="enn").bundle
    assert trainer.predict(trained, as_log([[21, 200, 1.5]] * 9, names=CHANNELS))["decision"][-1] == "alarm"


def test_the_middle_band_alarms_only_after_thirty_seconds_of_smoke(papers_site):
    smoky, clean = ([[0.5, smoke, 0.5]] * 40 for smoke in (0.32, 0.28))
    rows = trainer.predict(papers_site, as_log(clean + smoky, names=CHANNELS))
    assert rows["probability"].is_between(0.31, 0.69).all()
    assert rows["decision"].to_list() == ["clear"] * 69 + ["alarm"] * 11


def test_a_missing_channel_drops_out_of_the_distance(papers_site):
    rows = trainer.predict(papers_site, as_log([[0.8, 0.8, np.nan]], names=CHANNELS))
    assert (rows["decision"][0], rows["class"][0]) == ("alarm", "H")


def test_words_that_are_not_plainly_normal_need_an_alarm_named(papers_site):
    as_log(SAMPLES, LEVELS, CHANNELS).write_csv("log.csv")
    assert "--alarm" in refusal("train", "log.csv", "--label", "level", "-o", "new.mfb")


def test_the_live_head_publishes_each_class(papers_site):
    head = VirtualHead(papers_site)
    assert head.decisions()[-1]["class"] is None
    for channel, reading in zip(CHANNELS, SAMPLES[2], strict=True):
        head.send(topics.reading("main", channel), str(reading).encode())
    head.tick()
    decision = head.decisions()[-1]
    assert (decision["class"], list(decision["classes"])) == ("H", ["L", "M", "H"])
    assert decision["classes"]["H"] == decision["probability"]


def two_modes():
    random = np.random.default_rng(0)
    corners = random.integers(0, 2, (600, 2))
    return corners + random.normal(0, 0.12, corners.shape), corners[:, 0] ^ corners[:, 1]


def accuracy(samples, labels, seed, spoil=lambda samples, labels: (samples, labels)):
    early, late, early_labels, late_labels = train_test_split(
        samples, labels, test_size=0.3, random_state=seed, stratify=labels
    )
    bundle = trainer.train(as_log(*spoil(early, early_labels)), "level", model="enn", seed=seed).bundle
    rows = trainer.predict(bundle, as_log(late))
    found = rows["class"].cast(int) if "class" in rows else rows["probability"] > 0.5
    return np.mean(found.to_numpy() == late_labels)


@pytest.mark.parametrize(
    ("data", "least"),
    [
        (load_iris(return_X_y=True), 0.91),  # measured 0.941 to 0.952
        (load_wine(return_X_y=True), 0.94),  # measured 0.968 to 0.977
        (two_modes(), 0.97),  # measured 1.0
    ],
)
def test_accuracy_over_twenty_splits(data, least):
    mean = np.mean([accuracy(*data, seed) for seed in range(20)])
    print(mean)
    assert mean >= least


def test_a_constant_channel_an_outlier_and_a_tiny_class_do_little_harm():
    samples, labels = load_iris(return_X_y=True)

    def spoil(early, early_labels):
        early[3, 2] = 1e9
        return np.vstack([early, [[9, 1, 9, 0.1, 7]] * 3]), np.append(early_labels, [3] * 3)

    padded = np.column_stack([samples, np.full(len(samples), 7)])
    mean = np.mean([accuracy(padded, labels, seed, spoil) for seed in range(5)])
    assert mean >= 0.85  # measured 0.92 to 0.97


def test_each_burn_left_out_raises_an_alarm():
    training_burns = ("carton_1", "clothing_1", "electrical_1", "electrical_3")
    burns = [shared(f"fire/{name}.csv") for name in training_burns]
    accuracies = []
    for burn in burns:
        others = [other for other in burns if other != burn]
        bundle = trainer.train(others, "stage", ignore=["event"], model="enn", alarms=["2"]).bundle
        alarm, event = trainer.predict(bundle, burn)["decision"] == "alarm", pl.read_csv(burn)["stage"] == 2
        assert (alarm & event).any()
        accuracies.append((alarm == event).mean())
    # The median, because a network fitted to only the other three burns alarms all through electrical_3.
    assert np.median(accuracies) >= 0.75  # measured 0.89 to 0.96


# The worst class's recall was measured at 0.995 for enn, and at 0.81 to 0.99 for slstm.
@pytest.mark.parametrize(("model", "least_recall"), [("enn", 0.9), ("slstm", 0.6)])
def test_graded_labels_come_out_as_classes(tmp_path, model, least_recall):
    def fire(seed):
        return simulate("fire", rows=14_400, seed=seed).with_columns(
            pl.col("event").replace("open fire", "=open fire")
        )

    trainer.train(fire(0), "event", model=model).bundle.save(tmp_path / "site.mfb")
    fire(1).write_csv(tmp_path / "log.csv")
    confusion = trainer.evaluate(tmp_path / "site.mfb", fire(1), "event").confusion
    assert all(row[name] > least_recall * sum(row.values()) for name, row in confusion.items())
    motefuse("predict", tmp_path / "site.mfb", tmp_path / "log.csv", "-o", tmp_path / "out.csv")
    rows = pl.read_csv(tmp_path / "out.csv").drop_nulls()
    assert set(rows["class"]) == {"none", "smouldering", "'=open fire"}
    assert (
        rows.select(pl.selectors.starts_with("probability_")).sum_horizontal().is_between(0.999, 1.0001).all()
    )
