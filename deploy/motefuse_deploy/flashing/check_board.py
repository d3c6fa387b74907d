"""Check that a board is one that the firmware can run on."""

from motefuse.errors import MotefuseError
from motefuse_deploy.flashing.bytecode import BYTECODE_VERSION
from motefuse_deploy.flashing.chips import CHIPS, Chip, identify
from motefuse_deploy.flashing.console import Console

OLDEST_MICROPYTHON = (1, 25)  # the oldest that the firmware is tested on
_UNIX_PLATFORMS = ("linux", "darwin")
_REMEDY = "Download the board's image from micropython.org, and add --micropython IMAGE to install it."


def check_board(console: Console, needs_wifi: bool) -> Chip | None:
    """Return the board's chip. MicroPython's unix port, which can stand in for a board, has none."""
    console.run("import sys\ntry:\n import network\nexcept ImportError:\n network = None")
    name, version = console.value("sys.implementation.name, tuple(sys.implementation.version)[:2]")
    found = f"{name} {version[0]}.{version[1]}"
    if name != "micropython" or version < OLDEST_MICROPYTHON:
        oldest = ".".join(map(str, OLDEST_MICROPYTHON))
        raise MotefuseError(f"The board has {found}, and needs MicroPython {oldest} or later. {_REMEDY}")
    bytecode, machine, platform, has_wifi = console.value(
        "sys.implementation._mpy & 0xFF, sys.implementation._machine, sys.platform, hasattr(network, 'WLAN')"
    )
    if bytecode != BYTECODE_VERSION:
        raise MotefuseError(
            f"The board has {found}, which takes bytecode of version {bytecode}. The firmware has version "
            f"{BYTECODE_VERSION}, which MicroPython 1.25 to 1.29 take. {_REMEDY}"
        )
    if needs_wifi and not has_wifi:
        raise MotefuseError(
            "The board's MicroPython has no Wi-Fi. A Pico W needs the image that is built for the Pico W."
        )
    chip = identify(machine)
    if chip is None and platform not in _UNIX_PLATFORMS:
        raise MotefuseError(
            f"motefuse knows neither the pins nor the sleep of this board, a {machine}. Use one of these: "
            f"{', '.join(one.name for one in CHIPS.values())}."
        )
    return chip
