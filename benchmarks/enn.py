"""Compare the extension neural network with a small MLP on the fire logs.

One burn is held out at a time. Stage 2 of a burn is the alarm class.
"""

import time
import warnings

import numpy as np
import pandas as pd
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import motefuse_trainer as trainer
from measuring import shared, show
from motefuse.models.training_options import TrainingOptions
from motefuse_trainer.dataset.classes import find_classes
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.dataset.infer_site import infer_site
from motefuse_trainer.logs.reading import read_logs
from motefuse_trainer.models.enn.fit import recipes
from motefuse_trainer.models.job import Job


def one_fit_seconds(frames: list[pd.DataFrame]) -> float:
    """Time one fit without the validation that `train` adds, because the MLP is timed without any."""
    logs = read_logs(frames, trainer.LogOptions(label="stage"))
    site = infer_site(logs).with_default_times()
    job = Job(Dataset.of(logs, site, find_classes(logs, ["2"])), TrainingOptions())
    started = time.perf_counter()
    recipes(job)[0].fit(job)
    return time.perf_counter() - started


def leave_out(later: pd.DataFrame, others: list[pd.DataFrame]) -> dict[str, float]:
    started = time.perf_counter()
    bundle = trainer.train(others, "stage", model="enn", alarms=["2"]).bundle
    seconds = time.perf_counter() - started
    rows, stage = trainer.predict(bundle, later), later["stage"].to_numpy()
    alarm = (rows["decision"] == "alarm").to_numpy()

    earlier = pd.concat(others)
    mlp = make_pipeline(StandardScaler(), MLPClassifier((8,), max_iter=1000, random_state=0))
    started = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        mlp.fit(earlier.drop(columns=["time", "stage"]), earlier["stage"])
    mlp_seconds = time.perf_counter() - started
    return {
        "rows": len(stage),
        "alarmed": int((alarm & (stage == 2)).any()),
        "alarm accuracy": np.mean(alarm == (stage == 2)),
        "class accuracy": np.mean(rows["class"].fill_null("").to_numpy() == stage.astype(str)),
        "MLP accuracy": mlp.score(later.drop(columns=["time", "stage"]), stage),
        "one fit s": one_fit_seconds(others),
        "train s": seconds,
        "MLP s": mlp_seconds,
    }


def main(paths: list[str]) -> None:
    frames = [pd.read_csv(path).drop(columns="event") for path in paths]
    trainer.train(frames[:2], "stage", model="enn")  # so that imports are not timed
    results = pd.DataFrame([leave_out(one, frames[:n] + frames[n + 1 :]) for n, one in enumerate(frames)])
    means = (
        {"mean over": "recordings", **results.mean()},
        {"mean over": "rows", **(results["rows"] @ results / results["rows"].sum())},
    )
    show([{name: value for name, value in mean.items() if name != "rows"} for mean in means])


if __name__ == "__main__":
    main(sorted(map(str, shared("data/fire").glob("*.csv"))))
