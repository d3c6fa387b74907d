"""The topics and JSON of ChirpStack 4 and of The Things Stack. Both leave out a field that is 0 or empty."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, NamedTuple, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct

from motefuse.site.lorawan import Lorawan

_LAST_SECOND = 1 << 33  # in the year 2242
_MOST_PAYLOAD_BYTES = 255
_CHIRPSTACK_UPLINK = re.compile(r"application/([^/]+)/device/([0-9a-fA-F]{16})/event/up")
_THINGS_STACK_UPLINK = re.compile(r"v3/([^/]+)/devices/[A-Za-z0-9_-]{1,64}/up")

_Moment = Annotated[datetime, Meta(tz=True)]
_Port = Annotated[int, Meta(ge=0, le=255)]
_Payload = Annotated[bytes, Meta(max_length=_MOST_PAYLOAD_BYTES)]
_Dbm = Annotated[float, Meta(ge=-1000, le=1000)]
_Factor = Annotated[int, Meta(ge=0, le=12)]
Decoded = TypeVar("Decoded")


class Uplink(NamedTuple):
    port: int  # 0 if it has only the network's own commands
    payload: bytes
    fields: bytes  # the JSON object that the server's codec made of the payload; empty if there is none
    session: str  # the device's address, which changes when it joins
    frame_count: int
    seconds: float  # since 1970, when the server received it; 0 if it does not say
    spreading_factor: int  # 0 if it does not say
    signal_dbm: float | None  # at the gateway that heard it best


class Downlink(NamedTuple):
    port: int
    payload: bytes
    expires: float  # seconds since 1970


@dataclass(frozen=True)
class Server(ABC):
    """One application of a network server. Its methods raise ValueError for a message that is not its own."""

    application: str
    is_elsewhere: bool  # it is on another broker than the head's own

    @property
    @abstractmethod
    def uplink_filter(self) -> str: ...

    @property
    def event_filter(self) -> str:
        """The uplinks, and the events that the server publishes beside them, such as joins."""
        return self.uplink_filter.removesuffix("up") + "+"

    @property
    def downlink_filter(self) -> str:
        return self.downlink_topic(self.uplink_filter)

    @abstractmethod
    def sender(self, topic: str, payload: bytes) -> str:
        """The DevEUI of a message, in lower case, or nothing if it is no uplink of this application."""

    @abstractmethod
    def read(self, payload: bytes) -> Uplink: ...

    @abstractmethod
    def downlink_topic(self, uplink_topic: str) -> str: ...

    @abstractmethod
    def command(self, dev_eui: str, downlink: Downlink) -> bytes:
        """The message that queues an unconfirmed downlink."""


class _ChirpStackLora(Struct, rename="camel"):
    spreading_factor: _Factor = 0


class _ChirpStackModulation(Struct):
    lora: _ChirpStackLora | None = None


class _ChirpStackTransmission(Struct):
    modulation: _ChirpStackModulation | None = None


class _ChirpStackReception(Struct, rename="camel"):
    rssi: _Dbm = 0
    ns_time: _Moment | None = None


class _ChirpStackUplink(Struct, rename="camel"):
    device_info: Raw
    time: _Moment | None = None
    dev_addr: str = ""
    f_cnt: int = 0
    f_port: _Port = 0
    data: _Payload = b""
    object: Raw = Raw()
    rx_info: list[_ChirpStackReception] = []
    tx_info: _ChirpStackTransmission | None = None


class ChirpStack(Server):
    @property
    def uplink_filter(self) -> str:
        return f"application/{self.application}/device/+/event/up"

    def sender(self, topic: str, payload: bytes) -> str:
        found = _CHIRPSTACK_UPLINK.fullmatch(topic)
        return found[2].lower() if found and found[1] == self.application else ""

    def read(self, payload: bytes) -> Uplink:
        if not payload.lstrip().startswith(b"{"):
            raise ValueError(
                "it is not JSON; if ChirpStack sends Protobuf, set json = true under [integration.mqtt] in "
                "chirpstack.toml"
            )
        event = _decode(payload, _ChirpStackUplink, "ChirpStack 4")
        lora = event.tx_info and event.tx_info.modulation and event.tx_info.modulation.lora
        return Uplink(
            event.f_port,
            event.data,
            _fields(event.object),
            event.dev_addr,
            event.f_cnt,
            # `time` may come from a gateway's clock, which is less to be trusted than the server's.
            _seconds(*(one.ns_time for one in event.rx_info), event.time),
            lora.spreading_factor if lora else 0,
            max((one.rssi for one in event.rx_info if one.rssi), default=None),
        )

    def downlink_topic(self, uplink_topic: str) -> str:
        return uplink_topic.removesuffix("event/up") + "command/down"

    def command(self, dev_eui: str, downlink: Downlink) -> bytes:
        """Its queue cannot be emptied over MQTT, so each downlink says when it is no longer wanted."""
        return msgspec.json.encode(
            {
                "devEui": dev_eui,
                "confirmed": False,
                "fPort": downlink.port,
                "data": downlink.payload,
                "expiresAt": datetime.fromtimestamp(round(downlink.expires), UTC),
            }
        )


class _ThingsStackDevice(Struct):
    dev_eui: str = ""
    dev_addr: str = ""


class _ThingsStackLora(Struct):
    spreading_factor: _Factor = 0


class _ThingsStackRate(Struct):
    lora: _ThingsStackLora | None = None


class _ThingsStackSettings(Struct):
    data_rate: _ThingsStackRate | None = None


class _ThingsStackReception(Struct):
    rssi: _Dbm = 0


class _ThingsStackMessage(Struct):
    f_port: _Port = 0
    f_cnt: int = 0
    frm_payload: _Payload = b""
    decoded_payload: Raw = Raw()
    rx_metadata: list[_ThingsStackReception] = []
    settings: _ThingsStackSettings | None = None
    received_at: _Moment | None = None


class _ThingsStackEvent(Struct):
    end_device_ids: _ThingsStackDevice


class _ThingsStackUplink(_ThingsStackEvent):
    uplink_message: _ThingsStackMessage
    received_at: _Moment | None = None


class ThingsStack(Server):
    """Its topics have a device's id, which is any name. Only the message has the DevEUI."""

    @property
    def uplink_filter(self) -> str:
        return f"v3/{self.application}/devices/+/up"

    def sender(self, topic: str, payload: bytes) -> str:
        if not (found := _THINGS_STACK_UPLINK.fullmatch(topic)) or found[1] != self.application:
            return ""
        return _decode(payload, _ThingsStackEvent, "The Things Stack").end_device_ids.dev_eui.lower()

    def read(self, payload: bytes) -> Uplink:
        event = _decode(payload, _ThingsStackUplink, "The Things Stack")
        message = event.uplink_message
        lora = message.settings and message.settings.data_rate and message.settings.data_rate.lora
        return Uplink(
            message.f_port,
            message.frm_payload,
            _fields(message.decoded_payload),
            event.end_device_ids.dev_addr,
            message.f_cnt,
            _seconds(message.received_at, event.received_at),
            lora.spreading_factor if lora else 0,
            max((one.rssi for one in message.rx_metadata if one.rssi), default=None),
        )

    def downlink_topic(self, uplink_topic: str) -> str:
        """A downlink replaces any that is still queued, so none needs an expiry."""
        return uplink_topic.removesuffix("up") + "down/replace"

    def command(self, dev_eui: str, downlink: Downlink) -> bytes:
        queued = {"f_port": downlink.port, "frm_payload": downlink.payload, "priority": "NORMAL"}
        return msgspec.json.encode({"downlinks": [queued]})


def server_of(network: Lorawan, is_elsewhere: bool) -> Server:
    kind = ChirpStack if network.server == "chirpstack" else ThingsStack
    return kind(network.application, is_elsewhere)


def _decode(payload: bytes, kind: type[Decoded], server_name: str) -> Decoded:
    try:
        return msgspec.json.decode(payload, type=kind)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not an uplink of {server_name} ({error!s:.100})") from None


def _fields(decoded: Raw) -> bytes:
    return content if (content := bytes(decoded)).startswith(b"{") else b""


def _seconds(*moments: datetime | None) -> float:
    """The first of these that is a likely time."""
    return next((one.timestamp() for one in moments if one and 0 < one.timestamp() < _LAST_SECOND), 0.0)
