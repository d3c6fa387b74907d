"""Score each model on the development tasks with the shared scorecard, beside the central baselines."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w

from measuring import MODELS, figure, shared, show
from tasks import Task, load_tasks

SEEDS = (0, 1, 2)
Rows = dict[str, dict[str, float]]


def held_at_10_seconds(log: pd.DataFrame) -> pd.DataFrame:
    held = log.loc[log.index.repeat(6)]
    return held.assign(time=pd.to_datetime(held.time) + pd.to_timedelta(np.arange(len(held)) % 6 * 10, "s"))


def in_other_units(log: pd.DataFrame) -> pd.DataFrame:
    return log.assign(**(log.drop(columns=["time", "event"]) * 1.8 + 32).round(9))


WATER_CHANGES: dict[str, tuple[Callable[[pd.DataFrame], pd.DataFrame], float]] = {
    "held at 10 s": (held_at_10_seconds, 0.1),
    "thinned to 3 minutes": (lambda log: log[::3], 0.1),
    "in other units": (in_other_units, 0.02),
    "with its channels reversed": (lambda log: log[["time", *log.columns[:0:-1]]], 0.02),
}


def scorecard(flags: list[str]) -> Rows:
    """The flags after `--` are those of `train`. The bundle is the same without a report."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = [sys.executable, shared("tools/scorecard.py"), *flags, "--no-report"]
    lines = subprocess.check_output(command, env=environment | {"OMP_NUM_THREADS": "1"})
    return {row["task"]: row for row in map(json.loads, lines.splitlines())}


def write_changed_water(water: Task, folder: Path) -> str:
    """Write each change of the water task, and return the path of their list."""
    tasks = {}
    for name, (change, _) in WATER_CHANGES.items():
        tasks[name] = {"train": [f"{name} train.csv"], "test": [f"{name} test.csv"]}
        for part, (path,) in (("train", water.train), ("test", water.test)):
            change(pd.read_csv(path)).to_csv(folder / tasks[name][part][0], index=False)
    (folder / "tasks.toml").write_text(tomli_w.dumps(tasks))
    # The scorecard needs baselines beside the tasks. Those of these tasks are not shown.
    baselines = json.loads(shared("data/baselines.json").read_text())["water"]
    (folder / "baselines.json").write_text(json.dumps(dict.fromkeys(tasks, baselines)))
    return str(folder / "tasks.toml")


def main() -> None:
    tasks = load_tasks()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        flags = {model: ["--", "--model", model] for model in MODELS[:0:-1]}
        flags |= {f"seed {seed}": ["--", "--seed", str(seed)] for seed in SEEDS}
        flags["no labels"] = ["--normal-only", "--"]
        flags["changed"] = ["--tasks", write_changed_water(tasks["water"], Path(folder)), "--"]
        runs = dict(zip(flags, pool.map(scorecard, flags.values()), strict=True))
    default, unlabelled, seeds = runs["seed 0"], runs["no labels"], [runs[f"seed {seed}"] for seed in SEEDS]
    means, overall = [run["all"]["mean_mcc"] for run in seeds], default["all"]
    each = [run[task] for run in seeds for task in tasks]
    figures = [
        figure(
            f"mean MCC on {len(tasks)} real tasks, worst seed",
            min(means),
            least=0.67,
            beside=f"{overall['best_baseline_mean_mcc']} for the best central baseline, and "
            f"{overall['best_on_each_mean_mcc']} for each task's best",
            main=True,
        ),
        figure(
            "mean MCC with no labels",
            unlabelled["all"]["mean_mcc"],
            least=0.52,
            beside=f"{unlabelled['all']['best_baseline_mean_mcc']} for the best central baseline",
            main=True,
        ),
        figure(
            "times fewer messages", overall["fewer_messages"], beside="a message for each reading", main=True
        ),
        figure("most between two seeds' means", max(means) - min(means), most=0.02),
        figure(
            "most below a task's best baseline",
            max(row["best_baseline_mcc"] - row["mcc"] for row in each),
            most=0.15,
        ),
        figure("F1 on water, worst seed", min(run["water"]["f1"] for run in seeds), least=0.75),
        figure("allowance used, geometric mean", overall["budget_used"], most=1),
        figure("allowance used, most on a task", max(row["budget_used"] for row in each), most=2),
        *(
            figure(f"mean MCC of `{model}`", runs[model]["all"]["mean_mcc"], least=0.6)
            for model in MODELS[1:]
        ),
        figure(
            "allowance used by those models, most",
            max(runs[model]["all"]["budget_used"] for model in MODELS[1:]),
            most=1,
        ),
    ]
    for name, (_, most) in WATER_CHANGES.items():
        change = abs(runs["changed"][name]["mcc"] - default["water"]["mcc"])
        figures.append(figure(f"change in MCC on water {name}", change, most=most))
    show(figures)
    show(
        [
            {"task": task, "MCC": default[task]["mcc"], "best baseline": default[task]["best_baseline_mcc"]}
            | {key: default[task][key] for key in ("events", "caught")}
            | {"false alarms": default[task]["false_alarms"], "allowance used": default[task]["budget_used"]}
            | {model: runs[model][task]["mcc"] for model in MODELS[1:]}
            | {
                "no labels": unlabelled[task]["mcc"],
                "its best baseline": unlabelled[task]["best_baseline_mcc"],
            }
            for task in tasks
        ]
    )


if __name__ == "__main__":
    main()
