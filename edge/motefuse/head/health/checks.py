"""When each kind of warning begins and ends, and what it says.

A check gives the warning's text, or FINE, or None to leave the warning as it is. None is for a node that has
not said, and for the band between the level that begins a warning and the level that ends it.
"""

import re
from collections.abc import Sequence

import msgspec

from motefuse.durations import duration
from motefuse.mqtt import topics
from motefuse_node import VERSION

# The most pressing comes first.
KINDS = (
    "dead",
    "safe_mode",
    "sensor",
    "restarts",
    "battery",
    "signal",
    "airtime",
    "spreading_factor",
    "stranger",
    "firmware",
)
FINE = ""
RESTARTS_SECONDS = 3600

_LOOP_RESTARTS = 3
_WEAK_DBM, _GOOD_DBM = -80, -74
_WEAK_LORA_DBM, _GOOD_LORA_DBM = -118, -112
_AIRTIME_REGAINED = 0.9  # times the budget
_RECHARGED = 1.05  # times the low level
_NO_BATTERY_VOLTS = 1.0  # no board runs on less, so it has another supply
# The least that a battery shows when it is new, and the level at which it is low.
_BATTERIES = (
    (10.5, 11.8),  # 12 V lead-acid
    (6.9, 7.0),  # two Li-ion cells, or 9 V alkaline
    (5.4, 4.5),  # four AA cells
    (3.7, 3.5),  # one Li-ion cell, or three AA cells
    (0.0, 3.1),  # LiFePO4, or lithium thionyl chloride
)
_MOST_REASONS, _LONGEST_QUOTE = 3, 120


class NodeHealth(msgspec.Struct, frozen=True):
    """The fields of a node's status that the checks use."""

    firmware: str | None = None
    reset: str | None = None
    crash: str | None = None
    safe_mode: bool | None = None
    signal_dbm: float | None = None
    battery_volts: float | None = None
    faults: dict[str, str] = {}


def usual_low_volts(volts: float | None) -> float:
    """The low level of the common battery that shows this much when it is new, or 0 with no battery."""
    if volts is None or volts < _NO_BATTERY_VOLTS:
        return 0.0
    return next(low for new, low in _BATTERIES if volts >= new)


def battery(node: str, health: NodeHealth, low_volts: float) -> str | None:
    volts = health.battery_volts
    if volts is None and health.safe_mode:
        return None  # it reads nothing in safe mode
    if volts is None or volts < _NO_BATTERY_VOLTS or volts > low_volts * _RECHARGED:
        return FINE
    if volts > low_volts:
        return None
    return (
        f"Node {node} has a low battery, at {volts:.3g} V. Change or charge it. If {low_volts:g} V is not "
        f"low for this battery, set low_battery_volts under [nodes.{node}]."
    )


def signal(node: str, health: NodeHealth, is_on_lorawan: bool) -> str | None:
    weak_dbm, good_dbm = (_WEAK_LORA_DBM, _GOOD_LORA_DBM) if is_on_lorawan else (_WEAK_DBM, _GOOD_DBM)
    if not health.signal_dbm or weak_dbm < health.signal_dbm < good_dbm:
        return None
    if health.signal_dbm >= good_dbm:
        return FINE
    if is_on_lorawan:
        return (
            f"Node {node} has a weak LoRaWAN signal, at {health.signal_dbm:g} dBm, so its packets may be "
            "lost. Move its antenna or the gateway, or raise its spreading_factor."
        )
    return (
        f"Node {node} has a weak Wi-Fi signal, at {health.signal_dbm:g} dBm, so its reports may be late. "
        "Move it or the access point, or add an access point."
    )


def airtime(node: str, seconds: float, budget_seconds: float) -> str | None:
    if seconds <= budget_seconds:
        return FINE if seconds <= budget_seconds * _AIRTIME_REGAINED else None
    return (
        f"Node {node} was on the air for about {seconds:.3g} s in the last day, and its budget is "
        f"{budget_seconds:g} s. Check whether a sensor has become noisy. If not, run `motefuse retrain`."
    )


def spreading_factor(node: str, heard: int, planned: int) -> str | None:
    if not heard:
        return None
    if heard == planned:
        return FINE
    return (
        f"Node {node} is heard at a spreading factor of {heard}, but its airtime was planned for {planned}. "
        "Turn off ADR for it at the network server, and flash it with the present site."
    )


def firmware(node: str, health: NodeHealth) -> str | None:
    if not (release := _release(health.firmware or "")):
        return None
    if release >= _release(VERSION):
        return FINE
    return (
        f"Node {node} has firmware {'.'.join(map(str, release))}, which is older than the head's {VERSION}. "
        f"Upgrade it with `motefuse update {node}`, which says if it needs `motefuse flash` instead."
    )


def safe_mode(node: str, health: NodeHealth) -> str:
    if not health.safe_mode:
        return FINE
    return (
        f"Node {node} is in safe mode after repeated crashes, and reads no sensor.{_last_crash(health)} "
        "Check its wiring and its drivers, and then switch it off and on."
    )


def sensor(node: str, health: NodeHealth, channels: Sequence[str]) -> str:
    """`channels` are the node's own. The node keeps a fault for 10 minutes, so this does not flap."""
    if not (failing := [name for name in channels if name in health.faults]):
        return FINE
    reasons = [f"{name} failed with {_quoted(health.faults[name])}" for name in failing[:_MOST_REASONS]]
    if more := failing[_MOST_REASONS:]:
        reasons.append(f"{len(more)} more failed too")
    return f"Node {node} has a failing sensor: {'; '.join(reasons)}. Check the sensor and its wiring."


def restarts(node: str, health: NodeHealth, count: int, watched_seconds: float) -> str | None:
    """`count` is of the restarts in the last RESTARTS_SECONDS."""
    if count >= _LOOP_RESTARTS:
        return (
            f"Node {node} keeps restarting: {count} times within an hour.{_last_crash(health)} "
            "Check its power supply or battery, and its wiring."
        )
    if health.reset == "flash" or (count == 0 and watched_seconds >= RESTARTS_SECONDS):
        return FINE
    return None


def dead(node: str, seconds: float, is_own: bool, is_on_lorawan: bool) -> str:
    link = "its modem, the gateway" if is_on_lorawan else "its Wi-Fi"
    advice = f"its power, {link} and its sensors" if is_own else "the device or program that publishes them"
    return (
        f"Node {node} has given no valid readings for over {duration(seconds)}, so its channels are not "
        f"watched. Check {advice}."
    )


def dead_outputs(node: str, seconds: float) -> str:
    return (
        f"Node {node} has been offline for over {duration(seconds)}, so its outputs cannot follow an alarm. "
        "Check its power and its Wi-Fi."
    )


def stranger(cluster: str, node: str) -> str:
    return (
        f"Node {node} is not in the bundle of {cluster}, so nothing that it reads is watched. Add it to the "
        "site, or flash it with the right name and cluster. If it is gone for good, delete the retained "
        f"message on {topics.node_status(cluster, node)}."
    )


def _release(version: str) -> tuple[int, ...]:
    match = re.match(r"([0-9]{1,6})\.([0-9]{1,6})\.([0-9]{1,6})", version)
    return tuple(map(int, match.groups())) if match else ()


def _last_crash(health: NodeHealth) -> str:
    return f" Its last crash was {_quoted(health.crash)}." if health.crash else ""


def _quoted(text: str) -> str:
    """A node's own words, on one line and with no control character."""
    return repr(text[:_LONGEST_QUOTE])
