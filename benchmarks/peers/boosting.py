"""A typical hand-written detector: pandas and scikit-learn's boosting, which sees every reading.

python boosting.py train LOG MODEL | evaluate LOG MODEL | predict LOG MODEL OUTPUT
"""

import pickle
import sys
from pathlib import Path

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import f1_score


def readings(log: pd.DataFrame) -> pd.DataFrame:
    return log.drop(columns=["time", "event"])


def train(log: pd.DataFrame) -> HistGradientBoostingClassifier:
    return HistGradientBoostingClassifier(random_state=0).fit(readings(log), log["event"])


def evaluate(model: HistGradientBoostingClassifier, log: pd.DataFrame) -> float:
    return f1_score(log["event"], model.predict(readings(log)))


def predict(model: HistGradientBoostingClassifier, log: pd.DataFrame) -> pd.DataFrame:
    chance = model.predict_proba(readings(log))[:, 1]
    return pd.DataFrame({"time": log["time"], "alarm": chance > 0.5, "probability": chance.round(4)})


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
