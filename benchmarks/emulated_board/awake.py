"""A sleeping node's time awake for a quiet tick on the emulated board."""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, closing
from pathlib import Path

from emulated import sleeping
from emulated.build_image import PROGRAMS
from emulated.rig import LIKE_ESP32, ROUTER, WIFI, WIFI_PASSWORD, Board
from measuring import figure, motefuse, require_programs, show
from motefuse_deploy.local.mosquitto import loopback_broker
from motefuse_deploy.updating.keys import ensure_site_key
from motefuse_trainer.progress import discard

NODES = {
    "a DS18B20": [sleeping.DS18B20],
    "an SHT4x": [sleeping.SHT4X],
    "an ADC": [sleeping.ADC],
    "nine of an ADC": [sleeping.ADC] * 9,
}
SLEEPS = {
    "light sleep": ({}, sleeping.LIGHT_SECONDS),
    "deep sleep": (LIKE_ESP32, sleeping.DEEP_SECONDS),
}


def node_files(folder: Path, sensors: list[str], port: int) -> dict[str, bytes]:
    site, log, bundle, output = (folder / name for name in ("site.toml", "log.csv", "site.mfb", "board"))
    sleeping.write_site(site, sensors)
    sleeping.write_log(log, len(sensors))
    motefuse("train", log, "--site", site, "--label", "event", "--no-report", "-o", bundle, repeats=1)
    flags = ("--site", site, "--bundle", bundle, "--wifi", WIFI, "--broker", f"mqtt://{ROUTER}:{port}")
    motefuse("flash", sleeping.NODE, *flags, "--output", output, repeats=1)
    paths = (path for path in output.rglob("*") if path.is_file())
    return {path.relative_to(output).as_posix(): path.read_bytes() for path in paths}


def measure(node: str) -> list[dict[str, object]]:
    rows, sensors = [], NODES[node]
    with tempfile.TemporaryDirectory() as name, loopback_broker() as broker, sleeping.confirming(broker):
        flashed = node_files(Path(name), sensors, broker.port)
        for sleep, (boot, seconds) in SLEEPS.items():
            files = sleeping.with_period(flashed | boot, seconds)
            with closing(Board(Path(name), broker.port, files, usb=False, speed=20 * seconds)) as board:
                awake_ms = sleeping.quiet_awake_ms(board, seconds)
            most = sleeping.MOST_AWAKE_MS[seconds] if sensors == [sleeping.DS18B20] else None
            rows.append(figure(f"ms awake in {seconds} s of {sleep}, with {node}", awake_ms, most=most))
    return rows


def main() -> None:
    require_programs(*PROGRAMS)
    os.environ["MOTEFUSE_WIFI_PASSWORD"] = WIFI_PASSWORD
    with tempfile.TemporaryDirectory() as folder, chdir(folder), ThreadPoolExecutor(os.cpu_count()) as pool:
        ensure_site_key(discard)  # in this folder, or two runs of `flash` could each make one
        show([row for rows in pool.map(measure, NODES) for row in rows])


if __name__ == "__main__":
    main()
