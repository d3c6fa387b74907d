"""Water's nine channels on one LoRaWAN node: `rehearse` on a perfect link, and on one that loses packets."""

import json
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measuring import MOTEFUSE, figure, shared, show

CHANNELS = ("Tp", "Cl", "pH", "Redox", "Leit", "Trueb", "Cl_2", "Fm", "Fm_2")
SITE = """
[lorawan]
server = "chirpstack"
application = "water"
region = "EU868"

[nodes.plant]
lorawan = { dev_eui = "70b3d57ed0000001", tx = 0, rx = 1 }
""" + "".join(f'\n[channels.{name}]\nnode = "plant"\n' for name in CHANNELS)
LOSS, SEEDS = 0.2, (0, 1, 2)


def rehearse(bundle: Path, log: Path, loss: float, seed: int) -> dict:
    """A rehearsal that fails prints its figures too."""
    arguments = ("rehearse", bundle, log, "--label", "event", "--loss", loss, "--seed", seed, "--json")
    return json.loads(subprocess.run([*MOTEFUSE, *map(str, arguments)], stdout=subprocess.PIPE).stdout)


def lossy_row(seed: int, result: dict) -> dict[str, object]:
    losses = result["losses"]
    events, alarms = losses["events"], losses["alarms"]
    return {
        "seed": seed,
        "events": losses["labelled_events"],
        "caught on a perfect link": events["on_perfect_link"],
        "in time": events["in_time"],
        "late": events["late"],
        "missed": events["missed"],
        "mean added delay, s": events["mean_delay_seconds"],
        "worst, s": events["worst_delay_seconds"],
        "alarms raised": f"{alarms['in_time'] + alarms['late']} of {alarms['on_perfect_link']}",
        "extra alarms": losses["extra_alarms"],
        "added `unknown`, h": (losses["unknown_seconds"] - losses["perfect_unknown_seconds"]) / 3600,
        "airtime, s a day": result["airtime_seconds_a_day"],
    }


def main() -> None:
    train, test = shared("data/water/train.csv.gz"), shared("data/water/test.csv.gz")
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        site, bundle = Path(folder, "site.toml"), Path(folder, "water.mfb")
        site.write_text(SITE)
        subprocess.run(
            [*MOTEFUSE, "train", train, "--label", "event", "--site", site, "--no-report", "-o", bundle],
            stdout=subprocess.DEVNULL,
            check=True,
        )
        links = [(0.0, 0), *((LOSS, seed) for seed in SEEDS)]
        perfect, *lossy = pool.map(lambda link: rehearse(bundle, test, *link), links)
    show(
        [
            figure("mismatches", perfect["mismatches"], most=0, beside=f"{perfect['ticks']:,} ticks"),
            figure(
                "rules of the network broken",
                sum(len(one["violations"]) for one in (perfect, *lossy)),
                most=0,
            ),
            figure(
                "airtime, s a day",
                perfect["airtime_seconds_a_day"],
                most=30,
                beside=f"{perfect['every_reading_airtime_seconds_a_day']:.0f} to send every reading",
            ),
            figure("downlinks a day", perfect["downlinks_a_day"], most=10),
        ]
    )
    show([lossy_row(*each) for each in zip(SEEDS, lossy, strict=True)])


if __name__ == "__main__":
    main()
