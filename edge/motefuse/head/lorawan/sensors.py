"""Another maker's LoRaWAN sensor, which is read from the fields that the server's codec decodes."""

from collections.abc import Iterator

from motefuse.errors import suggest
from motefuse.head.inputs.json_payloads import ABSENT, find_field, parse_json
from motefuse.head.lorawan.servers import Uplink

_TELLING_UPLINKS = 3  # a sensor may send its settings, on another port, before its first reading


class Sensor:
    """Finds out why a sensor that is heard gives no readings."""

    def __init__(self) -> None:
        self.fields: dict[str, str] = {}  # by channel
        self._found: set[str] = set()
        self._undecoded = self._decoded = 0
        self._keys: list[str] = []  # of the latest decoded object

    def take(self, uplink: Uplink) -> None:
        if uplink.fields:
            self._decoded += 1
            if lacking := set(self.fields.values()) - self._found:
                document = parse_json(uplink.fields) or {}
                self._found |= {field for field in lacking if find_field(document, field) is not ABSENT}
                self._keys = [key[:64] for key in document]
        elif uplink.port and uplink.payload:
            self._undecoded += 1

    def problems(self, dev_eui: str) -> Iterator[str]:
        if self._undecoded and not self._decoded:
            yield (
                f"The uplinks of the sensor {dev_eui} have no decoded fields, so it gives no readings. Add "
                "its maker's codec at the network server: in ChirpStack to its device profile, and in The "
                "Things Stack as its uplink payload formatter."
            )
        for name, field in self.fields.items():
            if self._decoded >= _TELLING_UPLINKS and field not in self._found:
                advice = suggest(field, self._keys) if self._keys else "Check its codec."
                yield f"No uplink of the sensor {dev_eui} has had the field {field!r}, for {name!r}. {advice}"
