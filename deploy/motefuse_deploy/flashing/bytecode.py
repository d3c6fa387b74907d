"""Compile the firmware. A board loads bytecode several times faster than source, and in less memory."""

import functools
import json
import re
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

import mpy_cross

from motefuse.errors import MotefuseError
from motefuse_deploy.local.find_programs import FIRMWARE

# The low byte of `sys.implementation._mpy`. MicroPython has had this format since 1.19. The other bits of
# that number matter only to machine code, which the firmware has none of, so one build suits every chip.
BYTECODE_VERSION = 6
_PRIVATE_NUMBER = re.compile(r"^(_[A-Z_]+) = (\d[\d_]*|0x[0-9A-F]+)(?=  #|$)", re.MULTILINE)


@functools.cache
def compiled_firmware() -> dict[str, bytes]:
    """Return each module's bytecode, keyed by its path on the board."""
    names = sorted(path.relative_to(FIRMWARE.parent) for path in FIRMWARE.rglob("*.py"))
    with tempfile.TemporaryDirectory() as folder:
        return {name.with_suffix(".mpy").as_posix(): _compile(name, Path(folder)) for name in names}


def modules_for(firmware: Mapping[str, bytes], on_lorawan: bool) -> dict[str, bytes]:
    """Return the part of `compiled_firmware` that a node on LoRaWAN, or else one on Wi-Fi, can use."""
    unused = ("mqtt", "update", "outputs") if on_lorawan else ("lorawan",)
    return {name: one for name, one in firmware.items() if PurePosixPath(name).parent.name not in unused}


def module_archive(on_lorawan: bool = False) -> bytes:
    """Return a node's bytecode as one file, which `motefuse_node.waking` describes and reads."""
    index: dict[str, tuple[int, int] | None] = {}
    content = b""
    for name, bytecode in modules_for(compiled_firmware(), on_lorawan).items():
        path = PurePosixPath(name.removeprefix(FIRMWARE.name))
        if path.parent.name == "outputs":  # a sleeping node has none, and reads the index at each wake
            continue
        index |= {str(path.parent): None, str(path): (len(content), len(bytecode))}
        content += bytecode
    text = json.dumps(index, separators=(",", ":")).encode()
    return len(text).to_bytes(2, "little") + text + content


def _with_fewer_names(source: str) -> str:
    """Each name takes a board's memory for good. The lines keep their numbers.

    The compiler leaves out a block under `if False`, and puts a private `const` in place of its name.
    """
    source = source.replace("TYPE_CHECKING = False\nif TYPE_CHECKING:", "\nif False:")
    return _PRIVATE_NUMBER.sub(r"\1 = const(\2)", source)


def _compile(name: Path, folder: Path) -> bytes:
    source, output = folder / "in.py", folder / "out.mpy"
    source.write_text(_with_fewer_names((FIRMWARE.parent / name).read_text("utf-8")), "utf-8")
    # With no -O, the bytecode keeps its line numbers. -s is the file's name in a traceback.
    arguments = ("-s", name.as_posix(), "-o", output, source)
    compiler = mpy_cross.run(*arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    complaint, _ = compiler.communicate()
    if compiler.returncode:
        raise MotefuseError(f"mpy-cross could not compile {name}: {complaint.strip()}")
    return output.read_bytes()
