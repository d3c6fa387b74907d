"""A site file's `[lorawan]` table, and the `lorawan` table of a node."""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from motefuse.files.toml import Section
from motefuse.lorawan.regions import REGIONS, DataRate, RegionName
from motefuse.mqtt.address import Address, parse_address
from motefuse.site.sensors import PinNumber

PASSWORD_VARIABLE = "MOTEFUSE_LORAWAN_PASSWORD"
SpreadingFactor = Annotated[int, Meta(ge=7, le=12)]

_EUI = re.compile(r"[0-9a-f]{16}")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_MOST_FALSE_DEATHS = 0.01  # the share of a quiet node's heartbeats after which the head may take it for dead


def plain_eui(written: str, key: str = "dev_eui") -> str:
    """An EUI as 16 hex digits in lower case, however a label or a console spaced it."""
    if not _EUI.fullmatch(plain := re.sub(r"[\s:-]", "", written).lower().removeprefix("0x")):
        raise ValueError(f"{key} must be 16 hexadecimal digits")
    return plain


class Lorawan(Section, frozen=True):
    """The network. The two budgets are each node's, and default to The Things Network's fair use."""

    server: Literal["chirpstack", "things_stack"]
    application: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.@-]{1,200}\Z")]  # its id, as in topics
    region: RegionName
    broker: str = ""  # the server's, if that is not the head's own
    spreading_factor: SpreadingFactor | None = None
    sub_band: Annotated[int, Meta(ge=1, le=8)] = 2
    loss: Annotated[float, Meta(ge=0, le=0.7)] = 0.2  # the share of packets that the design expects to lose
    airtime_seconds_a_day: Annotated[float, Meta(gt=0, le=86_400)] = 30.0
    downlinks_a_day: Annotated[int, Meta(ge=1, le=10_000)] = 10

    def __post_init__(self) -> None:
        if self.broker:
            self.address(None)
        self.data_rate(None)

    def address(self, authority: Path | None) -> Address:
        """The server's broker. At The Things Stack, the user is the application."""
        user = self.application if self.server == "things_stack" else None
        return replace(
            parse_address(self.broker, None, PASSWORD_VARIABLE, user),
            authority=authority,
            advice=f"Check `broker` and `application` under [lorawan], and the password in "
            f"{PASSWORD_VARIABLE}. A certificate from a private authority needs --lorawan-ca.",
        )

    def application_warning(self) -> str:
        """Empty if `application` looks like the id in the server's topics."""
        if self.server != "chirpstack" or _UUID.fullmatch(self.application):
            return ""
        return (
            f"The application under [lorawan] is {self.application!r}, but ChirpStack's topics have its id, "
            "which is a UUID in lower case. Copy that from the application's page, or no uplink is heard."
        )

    def spreading_factor_of(self, modem: "Modem | None") -> int:
        own = modem.spreading_factor if modem else None
        return own or self.spreading_factor or REGIONS[self.region].spreading_factor

    def data_rate(self, modem: "Modem | None") -> DataRate:
        rates, factor = REGIONS[self.region].data_rates, self.spreading_factor_of(modem)
        if factor not in rates:
            raise ValueError(
                f"in {self.region} no report fits a packet at a spreading_factor of {factor}; use at most "
                f"{max(rates)}"
            )
        return rates[factor]

    @property
    def heartbeats_to_miss(self) -> int:
        """How many of a node's heartbeats must fail to arrive before the head takes it for dead."""
        return math.ceil(math.log(_MOST_FALSE_DEATHS, self.loss)) if self.loss else 1


class Modem(Section, frozen=True):
    """A node's modem. `tx` and `rx` are the board's pins."""

    dev_eui: str
    tx: PinNumber
    rx: PinNumber
    join_eui: str = "0000000000000000"
    spreading_factor: SpreadingFactor | None = None

    def __post_init__(self) -> None:
        plain_eui(self.dev_eui)
        plain_eui(self.join_eui, "join_eui")
        if self.tx == self.rx:
            raise ValueError("tx and rx must be different pins")

    @property
    def eui(self) -> str:
        return plain_eui(self.dev_eui)
