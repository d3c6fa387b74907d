"""The report's estimate of each node's battery life. docs/nodes.md gives the source of each current."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import asdict

from motefuse.durations import duration
from motefuse.network import Network
from motefuse.site import sensors as wiring
from motefuse.site import sleeping
from motefuse.site.schema import Channel, Node
from motefuse_node.sleep import costs

BATTERY_MAH = 2000
MESSAGE_MILLICOULOMBS = 341
_DAY = 86_400

# Times awake on the emulator, which tests/emulated/test_sleep.py checks.
_TICK_MS, _CHANNEL_MS = 3, 5
_LWIP_AWAKE_SHARE = 0.0067  # of a Pico W's light sleep, which its network's timer interrupts
# For each sensor: the milliseconds awake, and those in a light sleep while it measures.
_SENSOR_MS: dict[type, tuple[float, float]] = {
    wiring.Ds18b20: (10, 750),
    wiring.Sht4x: (4, 10),
    wiring.Scd4x: (20, 5000),
    # The emulator lacks these. MicroPython's DHT driver waits 268 ms before each of a tick's two requests.
    wiring.Sht3x: (4, 16),
    wiring.Bme280: (4, 10),
    wiring.Dht22: (550, 2000),
}
_OTHER_SENSOR_MS = (2, 0)  # an ADC's


@dataclass(frozen=True)
class Board:
    name: str
    awake_ma: float
    light_sleep_ma: float
    sleeps_deeply: bool
    awake_share: float  # of a light sleep


ESP32 = Board("ESP32", costs.AWAKE_MA, costs.LIGHT_SLEEP_MA, True, 0)
PICO_W = Board("Pico W", 21, 1.5, False, _LWIP_AWAKE_SHARE)
BOARDS = (ESP32, PICO_W)

ASSUMPTIONS = (
    f"Battery life is an estimate for {BATTERY_MAH:,} mAh, and no real board was measured. Times awake are "
    "from an emulated RP2040, for the node's sensors and channels; a channel with no sensor counts as an "
    f"ADC. An ESP32 is taken to draw {ESP32.awake_ma} mA awake, {ESP32.light_sleep_ma} mA in light sleep and "
    f"{costs.DEEP_SLEEP_MA * 1000:g} µA in deep sleep, with {costs.STOCK_BOOT_MILLICOULOMBS} mC for a boot, "
    f"and a Pico W {PICO_W.awake_ma} mA awake and {PICO_W.light_sleep_ma} mA asleep. A sleeping node takes "
    f"{MESSAGE_MILLICOULOMBS} mC to join Wi-Fi and send a message, and one without sleep = true is always "
    "awake. Left out are the sensors' own current, a development board's regulator and USB chip, TLS, the "
    "radio of a node that stays awake, and the battery's self-discharge, so expect less."
)


@dataclass(frozen=True)
class Life:
    as_set: str
    with_sleep: str | None  # for a node that does not sleep, but could


def awake_ms(board: Board, channels: Sequence[Channel], period_seconds: float, deep: bool) -> float:
    """The time for which the firmware keeps a sleeping node awake in a period with no message."""
    total = _TICK_MS + _CHANNEL_MS * len(channels) + sum(awake for awake, _ in _sensor_times(channels))
    if deep:
        return total + costs.loading_ms(len(channels))
    return total + board.awake_share * period_seconds * 1000


def sleeping_ma(board: Board, network: Network, node: str, messages_a_day: float) -> float:
    """The mean current of a node, if it sleeps."""
    site, places = network.site, network.site.node_channels()[node]
    channels, period = _channels(network, node), site.period_seconds
    has_evidence = any(network.rules[place].evidence is not None for place in places)
    deep = (
        board.sleeps_deeply
        and costs.deep_sleep_pays(round(period * 1000), len(channels))
        and site.node_recorder_ticks(node) <= sleeping.most_recorder_ticks(site, node, has_evidence)
    )
    millicoulombs = board.awake_ma * awake_ms(board, channels, period, deep) / 1000
    if deep:
        measuring_seconds = max(asleep for _, asleep in _sensor_times(channels)) / 1000
        millicoulombs += costs.STOCK_BOOT_MILLICOULOMBS + board.light_sleep_ma * measuring_seconds
    asleep_ma = costs.DEEP_SLEEP_MA if deep else board.light_sleep_ma
    return asleep_ma + millicoulombs / period + MESSAGE_MILLICOULOMBS * messages_a_day / _DAY


def lives(network: Network, node: str, messages_a_day: float) -> list[Life]:
    """On each of BOARDS, and then on each if it sent every reading.

    Another maker's device has none. Nor has a LoRaWAN node, as these costs are those of Wi-Fi.
    """
    site, channels = network.site, _channels(network, node)
    if node in site.modems() or any(channel.is_foreign for channel in channels):
        return []
    shortest, longest = sleeping.SLEEP_PERIOD_SECONDS
    can_sleep = shortest <= site.period_seconds <= longest and not any(
        sleeping.needs_interrupts(channel.sensor) for channel in channels
    )

    def life(board: Board, messages: float) -> Life:
        if not can_sleep:
            return Life(_lasts(board.awake_ma), None)
        asleep = _lasts(sleeping_ma(board, network, node, messages))
        if site.nodes.get(node, Node()).sleep:
            return Life(asleep, None)
        return Life(_lasts(board.awake_ma), asleep)

    return [life(board, rate) for rate in (messages_a_day, _DAY / site.period_seconds) for board in BOARDS]


def _channels(network: Network, node: str) -> list[Channel]:
    return [channel for channel in network.site.channels.values() if channel.node == node]


def _sensor_times(channels: Sequence[Channel]) -> list[tuple[float, float]]:
    """One pair for each device. Channels that differ only in their quantity share one."""
    devices = {}
    for place, channel in enumerate(channels):
        if not channel.sum:
            key = str(asdict(channel.sensor) | {"quantity": ""} if channel.sensor else place)
            devices[key] = _SENSOR_MS.get(type(channel.sensor), _OTHER_SENSOR_MS)
    return list(devices.values())


def _lasts(milliamps: float) -> str:
    days = BATTERY_MAH / milliamps / 24
    return duration(float(f"{days:.2g}") * _DAY)
