"""The Python API on dataframes, beside scikit-learn's boosting. Each row is a process of its own."""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable

import pandas as pd

from measuring import MODELS, show
from simulated_plant import plant

CHANNELS = 10


def calls(model: str, rows: int) -> dict[str, Callable[[object], object]]:
    """Return the calls to time, by name. Each takes the result of `train` as its argument."""
    earlier, later = (
        pd.DataFrame({column.name: column.to_numpy() for column in plant(rows, CHANNELS, seed)})
        for seed in (0, 1)
    )
    if model == "boosting":
        from peers import boosting

        return {
            "train": lambda _: boosting.train(earlier),
            "evaluate": lambda fitted: boosting.evaluate(fitted, later),
            "predict": lambda fitted: boosting.predict(fitted, later),
        }
    import motefuse_trainer as trainer

    return {
        "train": lambda _: trainer.train(earlier, "event", model=model).bundle,
        "evaluate": lambda fitted: trainer.evaluate(fitted, later, "event").f1,
        "predict": lambda fitted: trainer.predict(fitted, later),
    }


def measure(model: str, rows: int) -> dict[str, object]:
    row, results = {"rows": rows, "model": model}, {}
    for name, call in calls(model, rows).items():
        for turn in ("first", "again"):
            started = time.perf_counter()
            results[name] = call(results.get("train"))
            row[f"{name} {turn} ms"] = 1000 * (time.perf_counter() - started)
    return row | {"MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, "F1": results["evaluate"]}


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(measure(sys.argv[1], int(sys.argv[2]))))
    else:
        cases = [(model, str(rows)) for rows in (10_000, 100_000) for model in ("boosting", *MODELS)]
        show([json.loads(subprocess.check_output([sys.executable, __file__, *case])) for case in cases])
