"""Where another maker's sensor publishes its readings: the `source` table of a site file."""

from typing import Annotated, Any, ClassVar, NamedTuple

from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import replace

from motefuse.site.lorawan import plain_eui
from motefuse.site.sensors import Number, check_scale

# A topic, or part of one, has no wildcards or control characters.
Levels = Annotated[str, Meta(pattern=r"^[^+#\x00-\x1f\x7f-\x9f]{1,200}\Z")]
Level = Annotated[str, Meta(pattern=r"^[^/+#\x00-\x1f\x7f-\x9f]{1,200}\Z")]
ENTITY_ID = r"^[a-z_]+\.[a-z0-9_]{1,200}\Z"
CLUSTER_MARK = "{cluster}"


class Route(NamedTuple):
    """The topics on which the head finds a source's readings, and learns whether it is alive."""

    topic: str
    field: str = ""  # in a JSON payload, with dots between levels
    availability: str = ""  # the topic on which the device says whether it is online
    gateway: str = ""  # the same for a bridge or hub that publishes on the device's behalf
    cached: bool = False  # the gateway repeats old readings, above all when it comes online
    away: str = ""  # a payload on `topic` by which the gateway says that the device is offline
    every_seconds: float = 0.0  # if set, a field that messages have left out for this long has failed

    def of(self, cluster: str) -> "Route":
        parts: dict[str, Any] = {
            key: part.replace(CLUSTER_MARK, cluster)
            for key, part in self._asdict().items()
            if isinstance(part, str)
        }
        return self._replace(**parts)

    @property
    def filters(self) -> list[str]:
        return [topic for topic in (self.topic, self.availability, self.gateway) if topic]


class _Source(
    Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True, tag_field="kind"
):
    invert: bool = False
    # Whether the channel's own timeout also holds while the device is offline. Unset, it does.
    may_sleep: bool | None = None
    timeout_seconds: ClassVar[float] = 0.0  # three times the period at which this kind usually publishes
    # The channel's reading is the published one, in the channel's unit, times `scale`, plus `offset`.
    offset: Number | UnsetType = UNSET
    scale: Number | UnsetType = UNSET

    def __post_init__(self) -> None:
        check_scale(self.scale)

    @property
    def on_change(self) -> bool:
        return False


class Mqtt(_Source, frozen=True, tag="mqtt"):
    topic: Levels
    field: str = ""
    availability: Levels = ""

    def route(self) -> Route:
        return Route(self.topic, self.field, self.availability)


class Zigbee2Mqtt(_Source, frozen=True, tag="zigbee2mqtt"):
    device: Levels
    field: Annotated[str, Meta(min_length=1)]
    base: Levels = "zigbee2mqtt"

    @property
    def on_change(self) -> bool:
        return True

    def route(self) -> Route:
        topic = f"{self.base}/{self.device}"
        return Route(topic, self.field, f"{topic}/availability", f"{self.base}/bridge/state", cached=True)


class Tasmota(_Source, frozen=True, tag="tasmota"):
    device: Levels
    field: Annotated[str, Meta(min_length=1)]
    timeout_seconds: ClassVar[float] = 900.0

    def route(self) -> Route:
        base = f"tele/{self.device}"
        return Route(f"{base}/SENSOR", self.field, f"{base}/LWT", every_seconds=self.timeout_seconds)


class EspHome(_Source, frozen=True, tag="esphome"):
    device: Levels
    sensor: Level
    component: Level = "sensor"
    timeout_seconds: ClassVar[float] = 180.0

    @property
    def on_change(self) -> bool:
        return self.component != "sensor"

    def route(self) -> Route:
        topic = f"{self.device}/{self.component}/{self.sensor}/state"
        return Route(topic, availability=f"{self.device}/status")


class Statestream(_Source, frozen=True, tag="home_assistant"):
    entity: Annotated[str, Meta(pattern=ENTITY_ID)]
    base: Levels = "homeassistant"
    availability: Levels = "homeassistant/status"

    @property
    def on_change(self) -> bool:
        return True

    def route(self) -> Route:
        base = self.base.rstrip("/")
        topic = f"{base}/{self.entity.replace('.', '/')}/state"
        return Route(topic, gateway=self.availability, away="unavailable")


class LorawanSensor(_Source, frozen=True, tag="lorawan"):
    dev_eui: str
    field: Annotated[str, Meta(min_length=1)]
    # One that sends every hour may lose two packets in a row, and be ten minutes late with the next.
    timeout_seconds: ClassVar[float] = 11_400.0

    def __post_init__(self) -> None:
        super().__post_init__()
        plain_eui(self.dev_eui)

    @property
    def eui(self) -> str:
        return plain_eui(self.dev_eui)

    def route(self) -> Route:
        """It has no topic of its own. The head finds its uplinks through the site's `[lorawan]` table."""
        return Route("", self.field)


Source = Mqtt | Zigbee2Mqtt | Tasmota | EspHome | Statestream | LorawanSensor


def is_same_device(one: Source | None, other: Source | None) -> bool:
    """Whether two sources differ in nothing but their `offset` and `scale`."""
    if one is None or other is None:
        return False
    return replace(one, offset=UNSET, scale=UNSET) == replace(other, offset=UNSET, scale=UNSET)
