"""A stand-in for ChirpStack 4 or The Things Stack, as their MQTT integrations show them. It does no I/O.

It follows the servers' documents and source, and shares no code with the head's reader of their messages.
Devices are of class A, so a queued downlink goes out only in answer to an uplink, and one at a time.
"""

import base64
import json
import uuid
from collections import Counter, deque
from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import inf
from typing import Any, NamedTuple

from motefuse.lorawan.regions import REGIONS, airtime_seconds
from motefuse.site.lorawan import Lorawan

_LAST_PORT = 223  # the later ones are reserved
_GATEWAY = "0016c001f0000001"
_FREQUENCIES_HZ = {
    "EU868": 868_100_000,
    "US915": 903_900_000,
    "AU915": 916_800_000,
    "AS923": 923_200_000,
    "IN865": 865_062_500,
}


class Downlink(NamedTuple):
    port: int
    payload: bytes


class Heard(NamedTuple):
    """What comes of an uplink: a message to publish, and what the device receives in answer."""

    topic: str
    message: bytes
    downlink: Downlink | None


@dataclass
class _Device:
    address: int
    frames: int = 0
    queue: deque[tuple[Downlink, float]] = field(default_factory=deque)  # each with its expiry


class FakeNetworkServer:
    """A DevEUI is 16 hex digits in lower case. Any device may join.

    Attributes:
        downlinks: How many have gone on the air, by DevEUI.
        refused: Why each command or queued downlink was thrown away for breaking a rule.
    """

    def __init__(self, network: Lorawan) -> None:
        self.downlinks: Counter[str] = Counter()
        self.refused: list[str] = []
        self._network, self._is_chirpstack = network, network.server == "chirpstack"
        self._devices: dict[str, _Device] = {}
        self._joins = 0

    @property
    def command_filter(self) -> str:
        """The topics whose messages must be given to `take_command`."""
        return f"{self._root('+')}/command/+" if self._is_chirpstack else f"{self._root('+')}/down/+"

    def join(self, dev_eui: str) -> None:
        """Start a new session. ChirpStack then empties the queue, and The Things Stack keeps it."""
        self._joins += 1
        before, self._devices[dev_eui] = self._devices.get(dev_eui), _Device(0x2600_0000 + self._joins)
        if before and not self._is_chirpstack:
            self._devices[dev_eui].queue = before.queue

    def queued(self, dev_eui: str) -> list[Downlink]:
        return [downlink for downlink, _ in self._device(dev_eui).queue]

    def uplink(
        self,
        dev_eui: str,
        port: int,
        payload: bytes,
        spreading_factor: int,
        now_seconds: float,
        decoded: dict[str, Any] | None = None,
        signal_dbm: int = -105,
    ) -> Heard:
        """Take a packet from the air. `now_seconds` count from 1970, and `decoded` is a codec's result.

        Raises ValueError if the region allows no such packet.
        """
        rate = REGIONS[self._network.region].data_rates.get(spreading_factor)
        if rate is None or len(payload) > rate.payload_bytes or not 0 <= port <= _LAST_PORT:
            raise ValueError(
                f"{self._network.region} has no uplink of {len(payload)} bytes on port {port} at a spreading "
                f"factor of {spreading_factor}"
            )
        device = self._device(dev_eui)
        moment = datetime.fromtimestamp(now_seconds, UTC).isoformat()
        write = self._chirpstack_event if self._is_chirpstack else self._things_stack_event
        event = write(dev_eui, port, payload, spreading_factor, moment, decoded, signal_dbm)
        device.frames += 1
        topic = self._root(self._name(dev_eui)) + ("/event/up" if self._is_chirpstack else "/up")
        downlink = self._next_downlink(dev_eui, rate.downlink_bytes, now_seconds)
        return Heard(topic, json.dumps(event).encode(), downlink)

    def take_command(self, topic: str, message: bytes) -> None:
        """As with the real servers, the sender is not told of a command that is wrong."""
        try:
            levels = topic.split("/")
            dev_eui = {self._name(one): one for one in self._devices}[levels[3]]
            verb = topic.removeprefix(self._root(levels[3]))
            command, queue = json.loads(message), self._devices[dev_eui].queue
            if self._is_chirpstack and verb == "/command/down" and command["devEui"] == dev_eui:
                expiry = command.get("expiresAt")
                expires = datetime.fromisoformat(expiry).timestamp() if expiry else inf
                queue.append((_downlink(command["fPort"], command.get("data", "")), expires))
            elif not self._is_chirpstack and verb in ("/down/push", "/down/replace"):
                new = [_downlink(one["f_port"], one["frm_payload"]) for one in command["downlinks"]]
                if verb == "/down/replace":
                    queue.clear()
                queue.extend((downlink, inf) for downlink in new)
            else:
                raise ValueError("it is no command for this device")
        except (LookupError, TypeError, ValueError) as error:
            self.refused.append(f"{topic}: {error!r}")

    def _device(self, dev_eui: str) -> _Device:
        if dev_eui not in self._devices:
            self.join(dev_eui)
        return self._devices[dev_eui]

    def _name(self, dev_eui: str) -> str:
        """What topics call a device. In The Things Stack that is the user's choice, so it is not the EUI."""
        return dev_eui if self._is_chirpstack else f"device-{dev_eui[::-1]}"

    def _root(self, name: str) -> str:
        application = self._network.application
        if self._is_chirpstack:
            return f"application/{application}/device/{name}"
        return f"v3/{application}/devices/{name}"

    def _next_downlink(self, dev_eui: str, most_bytes: int, now_seconds: float) -> Downlink | None:
        queue = self._devices[dev_eui].queue
        while queue:
            downlink, expires = queue.popleft()
            if len(downlink.payload) > most_bytes:
                self.refused.append(f"{dev_eui}: {len(downlink.payload)} bytes, where {most_bytes} fit")
            elif now_seconds <= expires:
                self.downlinks[dev_eui] += 1
                return downlink
        return None

    def _chirpstack_event(
        self,
        dev_eui: str,
        port: int,
        payload: bytes,
        spreading_factor: int,
        moment: str,
        decoded: dict[str, Any] | None,
        signal_dbm: int,
    ) -> dict[str, Any]:
        device, network = self._devices[dev_eui], self._network
        lora = {"bandwidth": 125_000, "spreadingFactor": spreading_factor, "codeRate": "CR_4_5"}
        return _without_empty(
            deduplicationId=str(uuid.UUID(int=device.address << 32 | device.frames)),
            time=moment,
            deviceInfo={"applicationId": network.application, "deviceName": dev_eui, "devEui": dev_eui},
            devAddr=f"{device.address:08x}",
            dr=REGIONS[network.region].data_rates[spreading_factor].number,
            fCnt=device.frames,
            fPort=port,
            data=base64.b64encode(payload).decode(),
            object=decoded,
            rxInfo=[{"gatewayId": _GATEWAY, "nsTime": moment, "rssi": signal_dbm, "snr": 4.5}],
            txInfo={"frequency": _FREQUENCIES_HZ[network.region], "modulation": {"lora": lora}},
        )

    def _things_stack_event(
        self,
        dev_eui: str,
        port: int,
        payload: bytes,
        spreading_factor: int,
        moment: str,
        decoded: dict[str, Any] | None,
        signal_dbm: int,
    ) -> dict[str, Any]:
        device, network, moment = self._devices[dev_eui], self._network, moment.replace("+00:00", "Z")
        gateway = {"gateway_id": "gateway", "eui": _GATEWAY.upper()}
        lora = {"bandwidth": 125_000, "spreading_factor": spreading_factor, "coding_rate": "4/5"}
        return {
            "end_device_ids": {
                "device_id": self._name(dev_eui),
                "application_ids": {"application_id": network.application.partition("@")[0]},
                "dev_eui": dev_eui.upper(),
                "dev_addr": f"{device.address:08X}",
            },
            "received_at": moment,
            "uplink_message": _without_empty(
                f_port=port,
                f_cnt=device.frames,
                frm_payload=base64.b64encode(payload).decode(),
                decoded_payload=decoded,
                rx_metadata=[{"gateway_ids": gateway, "rssi": signal_dbm, "snr": 4.5}],
                settings={"data_rate": {"lora": lora}, "frequency": str(_FREQUENCIES_HZ[network.region])},
                received_at=moment,
                consumed_airtime=f"{airtime_seconds(len(payload), spreading_factor):.6f}s",
            ),
        }


def _downlink(port: int, encoded: str) -> Downlink:
    if not 1 <= port <= _LAST_PORT:
        raise ValueError(f"a downlink cannot have the port {port}")
    return Downlink(port, base64.b64decode(encoded, validate=True))


def _without_empty(**fields: Any) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}
