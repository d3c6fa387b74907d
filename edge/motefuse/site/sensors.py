"""How a channel's sensor is wired to its node: the `sensor` table of a site file."""

from typing import Annotated, Literal, NamedTuple, Protocol

from msgspec import UNSET, Meta, Struct, UnsetType

PinNumber = Annotated[int, Meta(ge=0, le=63)]
Address = Annotated[int, Meta(ge=8, le=119)]
Number = Annotated[float, Meta(ge=-1e30, le=1e30)]
Pull = Literal["up", "down", "none"]


class _Driver(
    Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="driver", tag=str.lower
):
    """A subclass's name, in lower case, is the `driver` key and the name of its module in the firmware."""

    # The channel's reading is the sensor's, times `scale`, plus `offset`. Unset keys change no bundle's id.
    offset: Number | UnsetType = UNSET


class _Scaled(_Driver, frozen=True, kw_only=True):
    """Every driver but `pulse`, whose `scale` is always stored."""

    scale: Number | UnsetType = UNSET

    def __post_init__(self) -> None:
        check_scale(self.scale)


def check_scale(scale: float | UnsetType) -> None:
    if scale == 0:
        raise ValueError("scale must not be 0, or the reading would never change")


class Adc(_Scaled, frozen=True):
    pin: PinNumber
    oversample: Annotated[int, Meta(ge=1, le=1024)] = 16
    calibration: tuple[tuple[Number, Number], ...] = ()  # pairs of volts and the reading at those volts

    def __post_init__(self) -> None:
        check_scale(self.scale)
        if self.calibration and not len(dict(self.calibration)) == len(self.calibration) > 1:
            raise ValueError("calibration needs at least two points, each at its own voltage")


class Digital(_Scaled, frozen=True):
    pin: PinNumber
    pull: Pull = "none"
    invert: bool = False
    # Unset means true, and keeps the key out of a bundle and so out of its id.
    latch: bool | UnsetType = UNSET


class Pulse(_Driver, frozen=True):
    pin: PinNumber
    pull: Pull = "up"
    debounce_ms: Annotated[int, Meta(ge=0, le=60_000)] = 0
    scale: Number = 1.0


class Ds18b20(_Scaled, frozen=True):
    pin: PinNumber
    rom: Annotated[str, Meta(pattern="^([0-9a-fA-F]{16})?$")] = ""


class Dht22(_Scaled, frozen=True):
    pin: PinNumber
    quantity: Literal["temperature", "humidity"]


class _OnI2c(_Scaled, frozen=True):
    sda: PinNumber
    scl: PinNumber


class Sht3x(_OnI2c, frozen=True):
    quantity: Literal["temperature", "humidity"]
    address: Address = 0x44


class Sht4x(Sht3x, frozen=True):
    pass


class Bme280(_OnI2c, frozen=True):
    quantity: Literal["temperature", "humidity", "pressure"]
    address: Address = 0x76


class Scd4x(_OnI2c, frozen=True):
    quantity: Literal["co2", "temperature", "humidity"]
    address: Address = 0x62


class File(_Scaled, frozen=True):
    path: str  # relative to the site file's folder
    quantity: str = ""  # a key, if `read()` returns a dict


Sensor = Adc | Digital | Pulse | Ds18b20 | Dht22 | Sht3x | Sht4x | Bme280 | Scd4x | File


class Correction(NamedTuple):
    scale: float = 1.0
    offset: float = 0.0

    def apply(self, reading: float) -> float:
        return reading * self.scale + self.offset

    def undo(self, reading: float) -> float:
        return (reading - self.offset) / self.scale


class _Corrected(Protocol):
    @property
    def scale(self) -> float | UnsetType: ...

    @property
    def offset(self) -> float | UnsetType: ...


def correction(table: _Corrected) -> Correction:
    """The scale and offset of a `sensor` or a `source` table, with their defaults."""
    return Correction(
        1.0 if table.scale is UNSET else table.scale, 0.0 if table.offset is UNSET else table.offset
    )
