"""Copying a node's files to a board, or into a folder."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from mpremote.transport import TransportError

from motefuse.errors import MotefuseError
from motefuse.files.atomic import write_atomically, write_secret
from motefuse_deploy.flashing import first_run
from motefuse_deploy.flashing.board_files import BoardFiles
from motefuse_deploy.flashing.check_board import check_board
from motefuse_deploy.flashing.console import Console
from motefuse_deploy.flashing.node_files import MAIN, PACKAGE, SIGNATURE, stale_names
from motefuse_deploy.flashing.pins import PinUse, check_pins, has_modem
from motefuse_node import flash_files

_BACKUP = "main.py.old"


class Flashed(NamedTuple):
    readings: dict[str, str]  # each sensor's first, or why it failed
    problem: str | None  # why the node has not reached its broker, or joined its LoRaWAN network


def write_folder(files: Mapping[str, bytes], folder: Path, force: bool) -> None:
    if (folder / MAIN).exists() and _check_main((folder / MAIN).read_bytes(), force, str(folder)):
        present = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
        for name in stale_names(present, files):
            (folder / name).unlink()
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (write_secret if name == flash_files.CONFIG else write_atomically)(folder / name, content)


def flash_board(
    files: Mapping[str, bytes],
    uses: Sequence[PinUse],
    console: Console,
    force: bool,
    say: Callable[[str], None],
) -> Flashed:
    """Copy the files to a board, see its main loop run, and close the console."""
    try:
        with closing(console):
            old_main = _check(console, uses, force)
            _hold(console, old_main, files[MAIN], say)
            board = BoardFiles(console, PACKAGE)
            board.remove(stale_names(board.names, files))
            copied = [name for name, content in files.items() if board.copy(name, content)]
            say(f"Copied and verified {len(copied)} file(s); {len(files) - len(copied)} were there already.")
            readings = first_run.read_sensors(console)
            board.copy(flash_files.RESET_NOTE, b"flash")
            board.remove([flash_files.HOLD])
            goal = "join its network" if has_modem(uses) else "reach the broker"
            say(f"Starting the node, and waiting for it to {goal}.")
            return Flashed(readings, first_run.start_node(console))
    except (TransportError, OSError) as error:
        cause = " ".join(str(getattr(error, "error_output", error)).split()[-20:])
        raise MotefuseError(
            f"Flashing stopped part of the way ({cause}). It is safe to run flash again."
        ) from error


def _check(console: Console, uses: Sequence[PinUse], force: bool) -> bytes:
    """Return the board's main.py. A board that is refused goes back to what it was running."""
    board = console.transport
    old_main = bytes(board.fs_readfile(MAIN, chunk_size=1024)) if board.fs_exists(MAIN) else b""
    try:
        check_pins(uses, check_board(console, not has_modem(uses)))
        _check_main(old_main, force, "The board")
    except MotefuseError:
        if old_main.startswith(SIGNATURE):
            board.fs_writefile(flash_files.RESET_NOTE, b"restart")
            console.reset()
        else:
            console.start_main()
        raise
    return old_main


def _check_main(content: bytes, force: bool, place: str) -> bool:
    """Return whether motefuse wrote this main.py. Refuse to replace another program's without `force`."""
    if not (ours := content.startswith(SIGNATURE)) and content.strip() and not force:
        raise MotefuseError(f"{place} has a {MAIN} that motefuse did not write. Add --force to replace it.")
    return ours


def _hold(console: Console, old_main: bytes, main: bytes, say: Callable[[str], None]) -> None:
    """Write the marker file that keeps the node from starting until all its files are copied."""
    console.transport.fs_writefile(flash_files.HOLD, b"")
    if not old_main.strip():
        return
    if not old_main.startswith(SIGNATURE):
        board = BoardFiles(console, PACKAGE)
        board.copy(_BACKUP, old_main)
        board.copy(MAIN, main)
        say(f"The old {MAIN} is kept on the board as {_BACKUP}.")
    # The old program may have started a watchdog or joined a network, which only a reset undoes.
    console.reset_and_reconnect()
