"""The best central detector of the development tasks: extra trees on rolling features of every reading.

python trees.py train LOG MODEL | evaluate LOG MODEL | predict LOG MODEL OUTPUT
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import matthews_corrcoef

BASELINE_ROWS, MEAN_ROWS, SPREAD_ROWS, SMOOTHING_ROWS = (30, 240), 8, (8, 30), 3


def features(log: pd.DataFrame) -> np.ndarray:
    """Each channel's level, its distance from two medians of earlier rows, its mean, and two spreads."""
    levels = log.drop(columns=["time", "event"]).ffill().bfill()
    earlier = levels.shift()
    blocks = [
        levels,
        *(levels - earlier.rolling(rows, min_periods=1).median() for rows in BASELINE_ROWS),
        levels.rolling(MEAN_ROWS, min_periods=1).mean(),
        *(levels.rolling(rows, min_periods=2).std() for rows in SPREAD_ROWS),
    ]
    return np.nan_to_num(np.concatenate(blocks, axis=1), copy=False)


def train(log: pd.DataFrame) -> ExtraTreesClassifier:
    forest = ExtraTreesClassifier(
        n_estimators=60, bootstrap=True, max_samples=0.5, min_samples_leaf=3, random_state=0
    )
    return forest.fit(features(log), log["event"])


def predict(model: ExtraTreesClassifier, log: pd.DataFrame) -> pd.DataFrame:
    by_row = pd.Series(model.predict_proba(features(log))[:, 1], log.index)
    chance = by_row.rolling(SMOOTHING_ROWS, min_periods=1).median()
    return pd.DataFrame({"time": log["time"], "alarm": chance > 0.5, "probability": chance.round(4)})


def evaluate(model: ExtraTreesClassifier, log: pd.DataFrame) -> float:
    return matthews_corrcoef(log["event"] == 1, predict(model, log)["alarm"])


def main(command: str, log: str, model: str, output: str = "") -> None:
    frame = pd.read_csv(log)
    if command == "train":
        Path(model).write_bytes(pickle.dumps(train(frame)))
    elif command == "evaluate":
        print(evaluate(pickle.loads(Path(model).read_bytes()), frame))
    else:
        predict(pickle.loads(Path(model).read_bytes()), frame).to_csv(output, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
