"""An emulated Pico W for tests. docs/architecture.md says which parts of it are real.

Times are the board's own seconds, so a test's result does not depend on this machine's speed.
"""

import itertools
import json
import os
import subprocess
import threading
import time
from contextlib import closing

from littlefs import LittleFS

from emulated.build_image import EMULATOR, built_image
from motefuse_deploy.flashing.console import Console
from motefuse_deploy.local.mosquitto import HOST
from ports import reserved_port

ROUTER = "10.0.2.2"  # the board reaches the broker at this address, and under any name
WIFI, WIFI_PASSWORD = "home", "wifi secret"
PATIENCE_SECONDS = 240  # of real time, reached only by a test that fails

# The wiring. The I²C bus has an SHT4x and an SCD4x, and UART 0 is on pins 0 and 1.
DS18B20_PIN, CONTACT_PIN, SWITCH_PIN, SDA_PIN, SCL_PIN, ADC_PIN = 4, 6, 7, 8, 9, 26
OUTPUT_PINS = (14, 15, 16)
# With this file the board sleeps, and names the cause of a reset, as an ESP32 does.
LIKE_ESP32 = {"boot.py": b"import like_esp32\n"}

WORLD = {
    "celsius": 21.5,  # None unplugs the DS18B20
    "humidity": 40,
    "co2": 600,
    "scd40": False,  # the SCD4x is the model that takes no single shots
    "volts": 1.65,
    "switch_high": False,
    "pulse_hz": 0,  # of the contact
    "bounce": False,
    "networks": {WIFI: WIFI_PASSWORD},
    "signal_dbm": -60,
    "dns": True,
    "frames_lost": False,  # the board stays joined, but nothing gets through
    "usb": True,  # it takes effect at the next boot
    "speed": 1,  # how many times faster than real time an idle board runs
    "quick": True,  # see emulator/quick_core.js
    "seed": 0,
}

_UNLOGGED = ("kind", "time", "awake", "memory")
_FLASH_BYTES, _BLOCK_BYTES, _FILE_SYSTEM_BLOCKS = 2 << 20, 4096, 212
_FILE_SYSTEM_START = _FLASH_BYTES - _FILE_SYSTEM_BLOCKS * _BLOCK_BYTES


class Board:
    """It runs from when it is made until it is closed. `files` are in its flash from the start.

    Each of its `events` has a `kind`, its `time`, and the seconds for which the chip has been `awake` so far.

        boot, reset     cause: power, software, watchdog or deep_sleep
        console         text: a line, while no program has the serial port open
        usb             the serial port is there
        radio           on
        join            name
        dns, connect    a query, and a TCP connection
        sent            bytes, of TCP
        erase           offset, of a sector of the flash
        ds18b20, scd4x  the first starts to measure, and the second has measured
        calibration     hours: one of the SCD4x's periods of self-calibration is set
        output          pin, and level: low, high or floating
        uart            hex: a line
    """

    def __init__(self, folder, broker_port=0, files=None, **world):
        image, serial_port = built_image(), reserved_port()
        self.port = f"socket://{HOST}:{serial_port}"
        self.events = []
        self.on_event = lambda event: None  # is called on another thread
        self._marks = itertools.count()
        self._news, self._writing = threading.Condition(), threading.Lock()
        self._flash = folder / f"flash-{serial_port}.bin"
        firmware = (image / "firmware.bin").read_bytes().ljust(_FILE_SYSTEM_START, b"\xff")
        self._flash.write_bytes(firmware + _pack(files or {}))
        arguments = [self._flash, str(serial_port), str(broker_port), json.dumps(_checked(WORLD | world))]
        self._process = subprocess.Popen(
            ["node", EMULATOR / "main.js", *arguments],
            env=os.environ | {"NODE_PATH": str(image / "node_modules")},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._reader = threading.Thread(target=self._read_events, daemon=True)
        self._reader.start()

    def close(self):
        self._process.kill()
        self._reader.join()
        self._process.communicate()

    def set(self, at=None, **world):
        """Change the `WORLD`, now or `at` a time."""
        self._command("set", at, settings=_checked(world))

    def cut_power(self, at=None, off_seconds=0.1):
        self._command("cut", at, off_seconds=off_seconds)

    def cut_power_in_write(self, number, off_seconds=0.1):
        """Cut it partway through an erase or a write of the flash: the next one if `number` is 1."""
        self._command("cut_in_write", number=number, off_seconds=off_seconds)

    def send_uart(self, content, at=None):
        self._command("uart", at, hex=content.hex())

    def now(self):
        return self.run_until(None)["time"]

    def run_until(self, at):
        return self.run_through([at])[0]

    def run_through(self, times):
        """An event for each of these times. All are asked for at once, as the board does not wait."""
        numbers = [next(self._marks) for _ in times]
        for at, number in zip(times, numbers, strict=True):
            self._command("mark", at, number=number)
        return [self.wait_for("mark", number=number) for number in numbers]

    def run_for(self, seconds):
        return self.run_until(self.now() + seconds)

    def seen(self, kind, after=-1, **fields):
        """The events of a kind so far. A `text` need only be part of the line."""
        text = fields.pop("text", "")
        return [
            event
            for event in self.events
            if event["kind"] == kind
            and event["time"] > after
            and fields.items() <= event.items()
            and text in event.get("text", "")
        ]

    def wait_for(self, kind, after=-1, count=1, **fields):
        deadline = time.monotonic() + PATIENCE_SECONDS
        with self._news:
            while len(found := self.seen(kind, after, **fields)) < count:
                assert self._process.poll() is None, "the emulator stopped"
                assert time.monotonic() < deadline, f"no {kind} {fields}"
                self._news.wait(1)
        return found[count - 1]

    def files(self):
        """The content of each file in the flash, by its path."""
        saves = len(self.seen("saved"))
        self._command("save")
        self.wait_for("saved", count=saves + 1)
        return _unpack(self._flash.read_bytes()[_FILE_SYSTEM_START:])

    def execute(self, code):
        """Stop what the board is running, run code at its prompt, and return what that prints."""
        self.wait_for("usb")
        with closing(Console(self.port, print)) as console:
            output, error = console.transport.exec_raw(code, PATIENCE_SECONDS)
        assert not error, error.decode()
        return output.decode()

    def log(self):
        return "\n".join(
            f"{event['time']:9.3f} {event['kind']} "
            + " ".join(str(value) for field, value in event.items() if field not in _UNLOGGED)
            for event in self.events
            if event["kind"] != "mark"
        )

    def _command(self, kind, at=None, **fields):
        with self._writing:
            print(json.dumps({"kind": kind, "time": at, **fields}), file=self._process.stdin, flush=True)

    def _read_events(self):
        for line in self._process.stdout:
            event = json.loads(line)
            with self._news:
                self.events.append(event)
                self._news.notify_all()
            self.on_event(event)


def _checked(world):
    assert world.keys() <= WORLD.keys(), world.keys() - WORLD.keys()
    return world


def _file_system():
    """As MicroPython's rp2 port makes it."""
    return LittleFS(block_size=_BLOCK_BYTES, block_count=_FILE_SYSTEM_BLOCKS, prog_size=256, mount=False)


def _pack(files):
    system = _file_system()
    system.format()
    system.mount()
    for path, content in files.items():
        if folder := path.rpartition("/")[0]:
            system.makedirs(folder, exist_ok=True)
        with system.open(path, "wb") as file:
            file.write(content)
    return bytes(system.context.buffer)


def _unpack(content):
    system, files = _file_system(), {}
    system.context.buffer = bytearray(content)
    system.mount()
    for folder, _, names in system.walk("/"):
        for name in names:
            with system.open(f"{folder}/{name}", "rb") as file:
                files[f"{folder}/{name}".lstrip("/")] = file.read()
    return files
