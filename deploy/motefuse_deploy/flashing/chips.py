"""The chips that the firmware runs on, and what each of their pins can do.

The table follows ESP-IDF's guides to GPIO and the ADC, and MicroPython's own lists of pins: machine_pin.h and
machine_adc.c in its esp32 port, and the Pico W's pins.csv.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto


class Need(Enum):
    """What something needs of its pin. A bus needs an output."""

    INPUT = auto()
    PULL = auto()
    OUTPUT = auto()
    ADC = auto()
    RELAY = auto()  # an output that switches something, and so has a resistor that sets its level at a reset
    UART_TX = auto()
    UART_RX = auto()


@dataclass(frozen=True)
class Chip:
    name: str
    machine: str  # a pattern for MicroPython's name of the board, which is "BOARD with CHIP"
    pins: Collection[int]
    taken: Mapping[str, Collection[int]]  # by what has taken them
    adc: Collection[int]
    adc2: Collection[int] = ()
    adc2_fault: str = "Wi-Fi takes over, so that it can read a false 0"
    input_only: Collection[int] = ()  # these have no pull resistors either
    strapping: Collection[int] = ()  # their levels at a reset choose how the chip boots
    # Like the strapping pins, these are never suggested, as many boards lack them.
    awkward: Collection[int] = ()
    # The pins that some modules' memory takes, by a pattern for those modules' names.
    module_memory: Mapping[str, Collection[int]] = field(default_factory=dict)
    # Each UART's tx pins and rx pins, on a chip that cannot route a UART to any pin.
    uarts: Sequence[tuple[Collection[int], Collection[int]]] = ()
    has_wifi: bool = True

    def objection(self, pin: int, need: Need) -> str | None:
        """Why the pin will not do, as the end of a sentence about it."""
        if pin not in self.pins:
            return "does not exist"
        for owner, pins in self.taken.items():
            if pin in pins:
                return f"belongs to {owner}"
        if need is Need.ADC and pin not in self.adc:
            return f"is on ADC2, which {self.adc2_fault}" if pin in self.adc2 else "has no ADC"
        if need in (Need.OUTPUT, Need.RELAY, Need.UART_TX) and pin in self.input_only:
            return "is only an input"
        if need in (Need.RELAY, Need.UART_TX, Need.UART_RX) and pin in self.strapping:
            return "is a strapping pin, whose level at a reset chooses how the chip boots"
        if need is Need.PULL and pin in self.input_only:
            return 'has no pull resistor (fit one, and set pull = "none")'
        if need in (Need.UART_TX, Need.UART_RX) and self.uarts and self.uart_of(pin, need) is None:
            return f"is no UART's {'tx' if need is Need.UART_TX else 'rx'}"
        return None

    def uart_of(self, pin: int, need: Need) -> int | None:
        for number, (tx, rx) in enumerate(self.uarts):
            if pin in (tx if need is Need.UART_TX else rx):
                return number
        return None

    def good_pins(self, need: Need) -> list[int]:
        avoided = {*self.strapping, *self.awkward}
        return [pin for pin in self.pins if pin not in avoided and not self.objection(pin, need)]


_RP2040_UARTS = (((0, 12, 16, 28), (1, 13, 17, 29)), ((4, 8, 20, 24), (5, 9, 21, 25)))

CHIPS = {
    "esp32": Chip(
        "ESP32",
        machine=r".* with ESP32(?!-?[CHPS]\d).*",
        pins=(*range(24), 25, 26, 27, *range(32, 40)),
        taken={"the flash": range(6, 12), "the console": (1, 3)},
        adc=range(32, 40),
        adc2=(0, 2, 4, 12, 13, 14, 15, 25, 26, 27),
        input_only=range(34, 40),
        strapping=(0, 2, 5, 12, 15),
        awkward=(16, 17, 20, 37, 38),
        module_memory={"SPIRAM|D2WD|PICO-D4": (16, 17)},
    ),
    "esp32s3": Chip(
        "ESP32-S3",
        machine=r".* with ESP32-?S3.*",
        pins=(*range(22), *range(26, 49)),
        taken={"the flash and PSRAM": range(26, 33), "USB": (19, 20), "the console": (43, 44)},
        adc=range(1, 11),
        adc2=range(11, 21),
        strapping=(0, 3, 45, 46),
        awkward=range(33, 38),
        module_memory={"Octal-SPIRAM": range(33, 38)},
    ),
    "esp32c3": Chip(
        "ESP32-C3",
        machine=r".* with ESP32-?C3.*",
        pins=range(22),
        taken={"the flash": range(11, 18), "USB": (18, 19), "the console": (20, 21)},
        adc=range(5),
        adc2=(5,),
        adc2_fault="gives unstable readings",
        strapping=(2, 8, 9),
    ),
    "picow": Chip(
        "Pico W",
        machine=r".*Pico W.* with RP2040",
        pins=range(30),
        taken={"the radio": (23, 24, 25, 29)},
        adc=(26, 27, 28),
        uarts=_RP2040_UARTS,
    ),
    "pico": Chip(
        "Pico",
        machine=r"Raspberry Pi Pico with RP2040",
        pins=range(30),
        taken={"the board's own circuits": (23, 24, 25, 29)},
        adc=(26, 27, 28),
        uarts=_RP2040_UARTS,
        has_wifi=False,
    ),
}


def identify(machine: str) -> Chip | None:
    """Return the chip of the board that MicroPython gives this name, if it is one of ours."""
    for chip in CHIPS.values():
        if re.fullmatch(chip.machine, machine):
            memory = [
                pin for name, pins in chip.module_memory.items() if re.search(name, machine) for pin in pins
            ]
            return replace(chip, taken={**chip.taken, "this module's flash or PSRAM": memory})
    return None
