"""A board's hardware, for MicroPython's unix port. What outlasts a reset is in files named `hardware.*`."""

import os
import sys
import time

PWRON_RESET, HARD_RESET, WDT_RESET, DEEPSLEEP_RESET, SOFT_RESET = 1, 2, 3, 4, 5
RESETTING = 77  # the exit status that asks whoever started the process to start it again
IS_PICO = bool(os.getenv("FAKE_PICO"))
levels, volts, handlers, i2c_devices, timers, counts = {}, {}, {}, {}, {}, {}


def _load(name, default):
    try:
        with open("hardware." + name, "rb") as file:
            return file.read()
    except OSError:
        return default


def _save(name, content):
    """A board may be stopped at any moment, so this never leaves half a file."""
    with open("hardware.draft", "wb") as file:
        file.write(content)
    os.rename("hardware.draft", "hardware." + name)


def note(event):
    with open("hardware.log", "a") as file:
        file.write(event + "\n")


_cause = int(_load("cause", b"1"))
_save("cause", b"1")


def reset_cause():
    return _cause


def reset(cause=HARD_RESET):
    _save("cause", str(cause))
    note("reset")
    sys.exit(RESETTING)


def deepsleep(duration_ms):
    time.sleep_ms(duration_ms)
    note("deepsleep")
    reset(DEEPSLEEP_RESET)


def lightsleep(duration_ms):
    time.sleep_ms(duration_ms)
    note("lightsleep")


class WDT:
    def __init__(self, timeout):
        assert timeout <= 8388
        note("watchdog")

    def feed(self):
        pass


class RTC:
    def datetime(self, moment):
        note(f"clock {moment[0]}")

    if not IS_PICO:

        def memory(self, content=None):
            if content is None:
                return _load("rtc", b"")
            assert len(content) <= 2048
            return _save("rtc", content)


class Pin:
    IN, PULL_UP, PULL_DOWN, IRQ_FALLING, OUT, IRQ_RISING = 1, 2, 3, 4, 5, 8

    def __init__(self, number, mode=None, pull=None, value=None):
        if number > 48:
            raise ValueError("invalid pin")
        self.number, self._pull = number, pull
        if mode == Pin.OUT:
            levels[number] = int(value)

    def value(self):
        return levels.get(self.number, int(self._pull == Pin.PULL_UP))

    def irq(self, handler=None, trigger=None):
        if handler:
            handlers[self.number] = lambda: handler(self)


class Timer:
    """It fires only when a test calls what is in `timers`."""

    ONE_SHOT = 0

    def __init__(self, number):
        self._number = number

    def init(self, mode, period, callback):
        timers[self._number] = lambda: callback(self)


if os.getenv("FAKE_COUNTERS"):

    class Counter:
        """It gives what is in `counts`."""

        FALLING = 2

        def __init__(self, unit, pin, edge, filter_ns):
            if unit >= int(os.getenv("FAKE_COUNTERS")):
                raise ValueError("invalid id")
            self.value = lambda: counts.get(pin.number, 0)


class ADC:
    def __init__(self, pin):
        self._number, self._span = pin.number, 3.3 if IS_PICO else 1.0

    def _volts(self):
        given = volts.get(self._number, 1.5)
        return given() if callable(given) else given

    def read_u16(self):
        return round(max(0, min(self._volts() / self._span, 1)) * 65535)

    if not IS_PICO:
        ATTN_11DB = 3

        def atten(self, attenuation):
            self._span = 3.1

        def read_uv(self):
            return round(min(self._volts(), self._span) * 1e6)


class UART:
    """What it sends is added to `hardware.tx`, and it receives what is added to `hardware.rx`."""

    def __init__(self, number, baudrate, tx, rx, txbuf, rxbuf):
        self._taken = len(_load("rx", b""))

    def write(self, content):
        with open("hardware.tx", "ab") as file:
            return file.write(content)

    def any(self):
        return len(_load("rx", b"")) - self._taken

    def read(self, count):
        content = _load("rx", b"")[self._taken : self._taken + count]
        self._taken += len(content)
        return content or None


class SoftI2C:
    """A device is a dict: from a command to its answer, or from a register to the bytes there."""

    def __init__(self, scl, sda, freq):
        self._answer = b""

    def _device(self, address):
        if address not in i2c_devices:
            raise OSError(19)
        return i2c_devices[address]

    def writeto(self, address, command):
        self._answer = self._device(address).get(command)
        self._device(address).setdefault("heard", []).append(command)
        if self._answer is None:
            raise OSError(19)

    def readfrom(self, address, count):
        assert count == len(self._answer)
        return self._answer

    def readfrom_mem(self, address, register, count):
        return self._device(address)[register][:count]

    def writeto_mem(self, address, register, content):
        self._device(address)[register] = content
