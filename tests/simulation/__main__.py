"""`PYTHONPATH=tests python -m simulation SEED` prints a seed's story. `FIRST LAST` lists those that fail."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from simulation.runs import run_seed, story

seeds = [int(argument) for argument in sys.argv[1:]]
with TemporaryDirectory() as folder:
    if len(seeds) == 1:
        print(story(run_seed(seeds[0], Path(folder))))
    else:
        for seed in range(seeds[0], seeds[1] + 1):
            for breach in run_seed(seed, Path(folder)).breaches:
                print(seed, breach, flush=True)
