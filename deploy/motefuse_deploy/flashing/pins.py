"""Check a node's wiring against its chip, and against itself."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from motefuse.errors import MotefuseError
from motefuse.site import sensors as wiring
from motefuse.site.lorawan import Modem
from motefuse.site.outputs import Output
from motefuse_deploy.flashing.chips import CHIPS, Chip, Need


class PinUse(NamedTuple):
    owner: str  # as a message names it
    pin: int
    need: Need
    shared_as: str | None  # uses with the same word here can share a pin, and None shares with nothing


def pin_uses(sensors: Mapping[str, wiring.Sensor], battery: wiring.Adc | None) -> list[PinUse]:
    owners = {f"channel {name!r}": sensor for name, sensor in sensors.items()}
    if battery:
        owners["the battery"] = battery
    return [use for owner, sensor in owners.items() for use in _uses_of(owner, sensor)]


def output_uses(outputs: Mapping[str, Output]) -> list[PinUse]:
    return [PinUse(f"output {name!r}", output.pin, Need.RELAY, None) for name, output in outputs.items()]


def modem_uses(modem: Modem | None) -> list[PinUse]:
    if modem is None:
        return []
    return [
        PinUse("the modem's tx", modem.tx, Need.UART_TX, None),
        PinUse("the modem's rx", modem.rx, Need.UART_RX, None),
    ]


def has_modem(uses: Sequence[PinUse]) -> bool:
    return any(use.need is Need.UART_TX for use in uses)


def possible_chips(uses: Sequence[PinUse]) -> list[Chip]:
    """The chips that can reach the node's network: any with a modem, and otherwise those with Wi-Fi."""
    return [chip for chip in CHIPS.values() if chip.has_wifi or has_modem(uses)]


def _uses_of(owner: str, sensor: wiring.Sensor) -> list[PinUse]:
    if isinstance(sensor, wiring.File):
        return []
    if isinstance(sensor, wiring.Adc):
        return [PinUse(owner, sensor.pin, Need.ADC, "adc")]
    if isinstance(sensor, wiring.Digital | wiring.Pulse):
        # A pin has one interrupt handler, so a second channel would take it from the first.
        only_reads = isinstance(sensor, wiring.Digital) and sensor.latch is False
        need = Need.INPUT if sensor.pull == "none" else Need.PULL
        return [PinUse(owner, sensor.pin, need, f"pull {sensor.pull}" if only_reads else None)]
    if isinstance(sensor, wiring.Ds18b20 | wiring.Dht22):
        return [PinUse(owner, sensor.pin, Need.OUTPUT, type(sensor).__name__)]
    return [
        PinUse(f"the sda of {owner}", sensor.sda, Need.OUTPUT, "sda"),
        PinUse(f"the scl of {owner}", sensor.scl, Need.OUTPUT, "scl"),
    ]


def check_pins(uses: Sequence[PinUse], chip: Chip | None) -> list[Chip]:
    """Refuse wiring that cannot work on the chip or, if that is not known, on any. Return those it suits."""
    first_uses: dict[int, PinUse] = {}
    for use in uses:
        first = first_uses.setdefault(use.pin, use)
        if first is not use and (use.shared_as is None or use.shared_as != first.shared_as):
            raise MotefuseError(
                f"Pin {use.pin} is given to both {first.owner} and {use.owner}, which cannot share it. "
                f"Move one of them.{_advice(uses, use.need, chip) if chip else ''}"
            )
    if chip and not (chip.has_wifi or has_modem(uses)):
        raise MotefuseError(f"A {chip.name} has no Wi-Fi, so it can be only a node on LoRaWAN.")
    chips = [chip] if chip else possible_chips(uses)
    faults = [_faults(uses, one) for one in chips]
    if all(faults):
        heading = [] if chip else ["These pins suit none of the chips that motefuse runs on."]
        raise MotefuseError("\n".join(heading + [fault for some in faults for fault in some]))
    return [one for one, some in zip(chips, faults, strict=True) if not some]


def _faults(uses: Sequence[PinUse], chip: Chip) -> list[str]:
    faults = [
        f"On the {chip.name}, {use.owner} cannot use pin {use.pin}: it {why}.{_advice(uses, use.need, chip)}"
        for use in uses
        if (why := chip.objection(use.pin, use.need))
    ]
    uarts = {chip.uart_of(use.pin, use.need) for use in uses if use.need in (Need.UART_TX, Need.UART_RX)}
    if len(uarts - {None}) > 1:
        faults.append(
            f"On the {chip.name}, the modem's tx and rx are on different UARTs. Use a pair such as 0 and 1, "
            "or 4 and 5."
        )
    return faults


def _advice(uses: Sequence[PinUse], need: Need, chip: Chip) -> str:
    used = {use.pin for use in uses}
    free = ", ".join(str(pin) for pin in chip.good_pins(need) if pin not in used)
    return f" Free pins that would do: {free}." if free else " No pin that would do is free."
