"""A `motefuse` command on a terminal, with stand-ins for the machine's network and USB ports."""

import os
import pty
import select
import subprocess
import sys
import termios
from contextlib import contextmanager, suppress
from pathlib import Path

from subscriber import wait_until

# The broker takes its usual port, so each run of the tests has a loopback address of its own.
ADDRESS = f"127.1.{os.getpid() // 250 % 250}.{os.getpid() % 250 + 1}"


class Terminal:
    def __init__(self, process, keyboard):
        self.process, self._keyboard, self._shown = process, keyboard, b""

    def _read(self):
        with suppress(OSError):  # Linux ends a terminal's output with EIO
            while select.select([self._keyboard], [], [], 0)[0] and (more := os.read(self._keyboard, 65536)):
                self._shown += more
        return self._shown.decode(errors="replace")

    def wait_for(self, *texts):
        """Wait until one new screen has all these texts."""

        def is_shown():
            has_ended, shown = self.process.poll() is not None, self._read()
            found = any(all(text in screen for text in texts) for screen in shown.split("\x1b[2J"))
            assert found or not has_ended, shown
            return found

        try:
            wait_until(is_shown)
        finally:
            print(self._read()[-1500:])
        self._shown = b""

    def type_password(self, password):
        wait_until(lambda: not termios.tcgetattr(self._keyboard)[3] & termios.ECHO)
        os.write(self._keyboard, f"{password}\n".encode())

    def finish(self):
        wait_until(lambda: (self._read(), self.process.poll() is not None)[1])
        assert self.process.returncode == 0, self._read()
        return self._read()


@contextmanager
def terminal(arguments, board):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MOTEFUSE_")} | {
        "PYTHONPATH": str(Path(__file__).with_name("stand_ins")),
        "FAKE_ADDRESS": ADDRESS,
        "FAKE_USB_PORT": board.port,
    }
    keyboard, inner = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), inner)
    command = [Path(sys.executable).with_name("motefuse"), *arguments]
    with subprocess.Popen(command, env=environment, start_new_session=True, **streams) as process:
        os.close(inner)
        try:
            yield Terminal(process, keyboard)
        finally:
            process.kill()
            os.close(keyboard)
