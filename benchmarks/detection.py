"""Score the default network on the shared logs, and compare its training time with the baselines'."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import figure, motefuse, process, shared, show

SEEDS = (0, 1, 2)


def main() -> None:
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    tasks: dict[str, list[dict[str, float]]] = {}
    for seed in SEEDS:
        command = [sys.executable, shared("tools/scorecard.py"), "--", "--seed", str(seed)]
        for line in subprocess.check_output(command, env=environment, stderr=subprocess.DEVNULL).splitlines():
            tasks.setdefault((row := json.loads(line))["task"], []).append(row)
    overall = tasks.pop("all")
    columns = {
        "f1": "F1",
        "caught": "caught",
        "false_alarms": "false alarms",
        "fewer_messages": "times fewer messages",
    }
    show(
        [
            {"task": task, "best baseline's F1": rows[0]["best_baseline_f1"], "events": rows[0]["events"]}
            | {heading: ", ".join(str(row[key]) for row in rows) for key, heading in columns.items()}
            for task, rows in tasks.items()
        ]
    )
    with tempfile.TemporaryDirectory() as folder:
        ours = motefuse(
            "train", shared("data/water/train.csv.gz"), "--label", "event", "-o", f"{folder}/a.mfb", repeats=1
        )
        # The baselines write their results beside the list of tasks.
        logs = {part: json.dumps([str(shared(f"data/water/{part}.csv.gz"))]) for part in ("train", "test")}
        Path(folder, "tasks.toml").write_text("[water]\ntrain = {train}\ntest = {test}".format(**logs))
        peer = process(sys.executable, shared("tools/baselines.py"), Path(folder, "tasks.toml"), repeats=1)
    show(
        [
            figure("mean F1, worst seed", min(row["mean_f1"] for row in overall), least=0.88),
            figure("mean F1 of the best single baseline", overall[0]["best_baseline_mean_f1"]),
            figure(
                "most F1 below a task's best baseline",
                max(row["best_baseline_f1"] - row["f1"] for rows in tasks.values() for row in rows),
                most=0.03,
            ),
            figure(
                "times fewer messages, worst seed", min(row["fewer_messages"] for row in overall), least=35
            ),
            figure("s to train on water", ours.seconds),
            figure("times as long as the baselines", ours.seconds / peer.seconds, most=3),
        ]
    )


if __name__ == "__main__":
    main()
