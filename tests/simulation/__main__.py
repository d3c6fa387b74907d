"""`PYTHONPATH=tests python -m simulation SEED` prints a seed's story. `FIRST LAST` lists those that fail.

With `lorawan` before them, the seeds are those of the sites on LoRaWAN.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from simulation import runs
from simulation.lorawan import runs as lorawan_runs

family = lorawan_runs if "lorawan" in sys.argv else runs
seeds = [int(argument) for argument in sys.argv[1:] if argument != "lorawan"]
with TemporaryDirectory() as folder:
    if len(seeds) == 1:
        print(family.story(family.run_seed(seeds[0], Path(folder))))
    else:
        for seed in range(seeds[0], seeds[1] + 1):
            for breach in family.run_seed(seed, Path(folder)).breaches:
                print(seed, breach, flush=True)
