"""Installing MicroPython itself: with esptool on an ESP32, or by copying a UF2 file to a Pico."""

import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import psutil

from motefuse.errors import MotefuseError
from motefuse_deploy.flashing.console import find_port

_UF2, _ESP = b"UF2\n", b"\xe9"
# Maps the chip id in an image's header to esptool's name for the chip and the bootloader's flash offset.
_ESP_CHIPS = {0: ("esp32", 0x1000), 5: ("esp32c3", 0), 9: ("esp32s3", 0)}
_BOOT_SECONDS = 5


def install_micropython(image: Path, port: str | None, force: bool, confirm: Callable[[str], bool]) -> None:
    with image.open("rb") as file:
        header = file.read(16)
    if header.startswith(_UF2):
        copy_uf2(image, (Path(part.mountpoint) for part in psutil.disk_partitions()))
    else:
        command = esptool_command(image, header, port)
        if not (force or confirm("This erases every file on the board. Go on?")):
            raise MotefuseError("Installing MicroPython erases the board. Add --force to allow it.")
        if subprocess.run(command, stdout=sys.__stderr__, check=False).returncode:
            raise MotefuseError(
                "esptool failed, as it says above. Hold BOOT while you press RESET, and try again."
            )
    time.sleep(_BOOT_SECONDS)


def esptool_command(image: Path, header: bytes, port: str | None) -> list[str]:
    chip_id = int.from_bytes(header[12:14], "little")
    if not header.startswith(_ESP) or chip_id not in _ESP_CHIPS:
        raise MotefuseError(
            f"{image} is not a .bin image for an ESP32, S3 or C3, nor a .uf2 file for a Pico W."
        )
    chip, offset = _ESP_CHIPS[chip_id]
    connection = ["--chip", chip, "--port", port or find_port()]
    return [
        sys.executable,
        "-m",
        "esptool",
        *connection,
        "write-flash",
        "--erase-all",
        hex(offset),
        str(image.absolute()),
    ]


def copy_uf2(image: Path, drives: Iterable[Path]) -> None:
    waiting = [drive for drive in drives if _is_pico(drive)]
    if len(waiting) != 1:
        raise MotefuseError(
            f"Exactly one Pico must be waiting for an image, but {len(waiting)} are. Hold BOOTSEL while you "
            "plug it in, and open the drive that appears."
        )
    shutil.copyfile(image, waiting[0] / "micropython.uf2")


def _is_pico(drive: Path) -> bool:
    try:
        return b"Board-ID: RP" in (drive / "INFO_UF2.TXT").read_bytes()
    except OSError:
        return False
