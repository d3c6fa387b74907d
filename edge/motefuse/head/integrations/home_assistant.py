"""A cluster as a device of Home Assistant's MQTT discovery."""

import math
from importlib.metadata import version
from typing import Any, NamedTuple

import msgspec

from motefuse.head.decisions.payload import life_seconds
from motefuse.head.integrations.home_assistant_sensors import reading_sensors
from motefuse.head.refresh import LIFE_SECONDS
from motefuse.mqtt import topics
from motefuse.site.schema import Site

_MOST_NODES = 100  # with an entity of their own; more would only clutter a dashboard
_REASONS = "{{ {'because': value_json.because, 'missing': value_json.missing} | tojson }}"
_WARNINGS = "{{ {'warnings': value_json.warnings | map(attribute='text') | list} | tojson }}"
_PERCENT = "{{ None if value_json.probability is none else (100 * value_json.probability) | round(2) }}"
# For each kind of output: its title, its device class, and the sensor's states. An opening is on while open.
_OUTPUTS = {
    "siren": ("Siren", "sound", {"on": "ON", "off": "OFF", "silenced": "OFF"}),
    "valve": ("Valve", "opening", {"on": "OFF", "off": "ON"}),
}


class HomeAssistant(NamedTuple):
    device_class: str  # of the alarm
    prefix: str = "homeassistant"

    @property
    def birth_topic(self) -> str:
        return f"{self.prefix}/status"

    def topic(self, cluster: str) -> str:
        return f"{self.prefix}/device/motefuse_{cluster}/config"

    def configs(self, cluster: str, site: Site, head_name: str, earlier: Site | None = None) -> list[bytes]:
        """The messages for `topic`, in order. They also remove what was announced only for an `earlier` site.

        Home Assistant keeps an entity that is merely left out. It removes one that has only its platform.
        """
        components = self._components(cluster, site, head_name)
        before = self._components(cluster, earlier, head_name) if earlier and earlier is not site else {}
        gone = {key: {"platform": one["platform"]} for key, one in before.items() if key not in components}
        versions = [components | gone, components] if gone else [components]
        return [_device_config(cluster, head_name, one) for one in versions]

    def _components(self, cluster: str, site: Site, head_name: str) -> dict[str, dict[str, Any]]:
        """Names of clusters and nodes are letters, digits, `-` and `_`, so they are safe in a template."""
        # The expiry covers a head that dies while the broker is down, and so leaves no last will.
        decided = {"state_topic": topics.decision(cluster), "expire_after": math.ceil(life_seconds(site)) + 1}

        def flag(name: str, condition: str, device_class: str | None = "problem") -> dict[str, Any]:
            return {
                "platform": "binary_sensor",
                "name": name,
                "device_class": device_class,
                "entity_category": "diagnostic",
                "state_topic": topics.status(cluster),
                "expire_after": LIFE_SECONDS,
                "value_template": f"{{{{ 'ON' if {condition} else 'OFF' }}}}",
            }

        def button(name: str, verb: str, payload: str = "{}") -> dict[str, Any]:
            return {
                "platform": "button",
                "name": name,
                "command_topic": topics.request(cluster, verb),
                "payload_press": payload,
            }

        components = {
            "alarm": {
                "platform": "binary_sensor",
                "name": "Alarm",
                "device_class": self.device_class,
                "value_template": "{{ {'alarm': 'ON', 'clear': 'OFF'}.get(value_json.decision, 'None') }}",
                "json_attributes_topic": topics.decision(cluster),
                "json_attributes_template": _REASONS,
                **decided,
            },
            "probability": {
                "platform": "sensor",
                "name": "Probability",
                "unit_of_measurement": "%",
                "state_class": "measurement",
                "value_template": _PERCENT,
                **decided,
            },
            "paused": flag("Paused", "value_json.paused", None),
            "unacknowledged": flag("Unacknowledged", "value_json.unacknowledged"),
            "drift": flag("Drift", "value_json.drift")
            | {
                "json_attributes_topic": topics.status(cluster),
                "json_attributes_template": "{{ {'channels': value_json.drift} | tojson }}",
            },
            "warnings": flag("Warnings", "value_json.warnings")
            | {"json_attributes_topic": topics.status(cluster), "json_attributes_template": _WARNINGS},
            "pause": button("Pause for 30 minutes", "pause"),
            "resume": button("Resume", "resume"),
            "accept": button("Accept the present levels", "accept"),
            "acknowledge": button("Acknowledge", "acknowledge"),
            "real": button("Last alarm was real", "label", '{"review": "real"}'),
            "false": button("Last alarm was false", "label", '{"review": "false"}'),
        }
        for name, output in site.outputs.items():
            state = f"value_json.outputs.get('{name}', {{}}).get('state')"
            title, device_class, states = _OUTPUTS[output.kind]
            components[f"output_{name}"] = flag(f"{title} {name}", "", device_class) | {
                "value_template": f"{{{{ {states}.get({state}, 'None') }}}}"
            }
        for node in list(dict.fromkeys([*site.node_channels(), *site.output_nodes()]))[:_MOST_NODES]:
            components[f"node_{node}"] = flag(
                f"Node {node}", f"value_json.nodes.get('{node}') not in ('ok', 'paused')"
            )
        components |= reading_sensors(cluster, site, head_name)
        # A cluster's name may have underscores, so its length keeps two clusters' ids apart.
        return {
            key: one | {"unique_id": f"motefuse_{len(cluster)}_{cluster}_{key}"}
            for key, one in components.items()
        }


def _device_config(cluster: str, head_name: str, components: dict[str, dict[str, Any]]) -> bytes:
    return msgspec.json.encode(
        {
            "device": {"identifiers": [f"motefuse_{cluster}"], "name": f"motefuse {cluster}"},
            "origin": {"name": "motefuse", "sw_version": version("motefuse")},
            # A reading's sensor has a list of its own, which may not be mixed with `availability_topic`.
            "availability": [{"topic": topics.head_status(head_name)}],
            "components": components,
        }
    )
