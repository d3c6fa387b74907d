"""A change of a site in plain words."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from motefuse.changes.applied import Key, changed_keys, settings
from motefuse.changes.radios import radio_changes
from motefuse.changes.renames import renamed, same_channels
from motefuse.changes.units import factor_between
from motefuse.lorawan.heartbeat_airtime import airtime_warning
from motefuse.network import Network, learned_channels
from motefuse.origin import Applied
from motefuse.site.schema import Channel, Node, Site
from motefuse.site.sensors import File
from motefuse_deploy.provisioning.users import permissions

_TABLES = {"channels": "channel", "nodes": "node", "outputs": "output", "classes": "class"}
_FLASHED_KEYS = ("sleep", "keepalive_seconds", "battery")


def changes(old: Site, new: Site, written: Site) -> list[str]:
    """A sentence for each difference. `written` is the site file, which may leave a rename unsaid."""
    renames = _renames(old, new)
    lines = []
    for name, now in renames.items():
        is_said = name in written.channels[now].earlier_names or now in old.channels[name].earlier_names
        guess = "" if is_said else " It is taken for the same channel, as its node and wiring are the same."
        lines.append(f"Rename the channel {name!r} to {now!r}.{guess}")
    nodes_before, nodes = _nodes(old), _nodes(new)
    lines += [f"Add the node {node}." for node in nodes if node not in nodes_before]
    lines += [f"Remove the node {node}." for node in nodes_before if node not in nodes]
    before, after = settings(renamed(old, renames)), settings(new)
    keys = changed_keys(before, after)
    whole = {key for key in keys if len(key) == 2}
    for key in keys:
        if key in whole:
            lines.append(_added(key, new) if key in after else f"Remove {_place(key)}.")
        elif key[:2] not in whole and not _is_worked_out(key, written):
            lines.append(_changed(key, before.get(key), after.get(key)))
    return lines


def _renames(old: Site, new: Site) -> dict[str, str]:
    return {name: now for name, now in same_channels(old, new).items() if name != now}


def _nodes(site: Site) -> list[str]:
    return list(dict.fromkeys([*site.own_nodes(), *site.output_nodes()]))


def _is_worked_out(key: Key, written: Site) -> bool:
    channel = written.channels.get(key[1]) if key[0] == "channels" else None
    return bool(channel and key[2] == "resolution" and not channel.resolution)


def _place(key: Key) -> str:
    return f"the {_TABLES[key[0]]} {key[1]!r}" if len(key) > 1 else "the site"


def _added(key: Key, site: Site) -> str:
    if key[0] == "outputs":
        output = site.outputs[key[1]]
        return f"Add the {output.kind} {key[1]!r} on pin {output.pin} of node {output.node}."
    channel = site.channels[key[1]]
    limits = [
        f"{side} {limit:g} {channel.unit}".strip()
        for side, limit in (("below", channel.alarm_below), ("above", channel.alarm_above))
        if limit is not None
    ]
    place = "" if channel.is_foreign else f" on node {channel.node}"
    return f"Add {_place(key)}{place}, with {'an alarm ' + ' or '.join(limits) if limits else 'no limit'}."


def _changed(key: Key, old: Any, new: Any) -> str:
    if key[-1] == "lorawan" and old and new:
        keys = [one for one in new | old if old.get(one) != new.get(one)]
        return " ".join(_changed((*key[:-1], f"lorawan.{one}"), old.get(one), new.get(one)) for one in keys)
    if key[-1] == "node":
        return f"Move {_place(key)} from node {old} to node {new}."
    if old is None:
        return f"Give {_place(key)} {key[-1]} = {_value(new)}."
    if new is None:
        return f"Take {key[-1]} = {_value(old)} from {_place(key)}."
    return f"Change the {key[-1]} of {_place(key)} from {_value(old)} to {_value(new)}."


def _value(value: Any) -> str:
    """As a site file has it."""
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{key} = {_value(one)}' for key, one in value.items())} }}"
    return f"{value:.12g}" if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def consequences(old: Network, new: Network) -> list[str]:
    """What becomes of the detector, and what the operator still has to do."""
    return [*_detector(old, new), *_channels(old, new), *_boards(old.site, new.site)]


def _detector(old: Network, new: Network) -> Iterator[str]:
    if not new.is_trained:
        yield "There is no trained detector yet, so only the hard limits raise alarms."
        return
    names, learned = same_channels(old.site, new.site), learned_channels(new)
    can_fire = {name: rule.can_fire for name, rule in zip(old.site.channels, old.rules, strict=True)}
    lost = [name for name in learned_channels(old) if names.get(name) not in learned]
    if used := [name for name in lost if can_fire[name]]:
        yield (
            f"The trained detector is kept, but is weaker without {_quoted(used)}: it misses an event that "
            "shows only there, and may catch others later. `retrain` fits it to the channels that are left."
        )
    elif lost:
        yield f"The trained detector is kept. It loses only the guard on {_quoted(lost)}."
    else:
        yield "The trained detector is kept."


def _channels(old: Network, new: Network) -> Iterator[str]:
    names, channels = same_channels(new.site, old.site), new.site.channels
    added = [name for name in channels if name not in names]
    if added and new.is_trained:
        yield (
            f"Until a `retrain`, only limits judge {_quoted(added)}, and every node sends all its readings "
            "to be recorded, which costs messages and battery."
        )
    had_limits = {name for name, before in names.items() if old.site.channels[before].has_limits}
    if guarded := [name for name, one in channels.items() if one.has_limits and name not in had_limits]:
        yield (
            f"Whenever there is no reading of {_quoted(guarded)}, as before a new board is flashed, the "
            "cluster is `unknown` in place of `clear`, because a hard limit cannot be checked. Alarms are "
            "raised as before."
        )
    for name, before in names.items():
        yield from _channel(name, old.site.channels[before], channels[name])
    for name in added:
        if channels[name].earlier_names:
            yield f"{name!r} is new, because no channel that has gone has a name in its renamed_from."
    if added and len(names) < len(old.site.channels):
        yield 'If a new channel is only an old one under a new name, give it renamed_from = "OLD NAME".'


def _channel(name: str, old: Channel, new: Channel) -> Iterator[str]:
    if factor_between(old, new) != 1:
        yield f"{name!r} is converted: from now on, a plain number for it is read in {new.unit}."
    elif old.unit != new.unit:
        yield f"The new unit of {name!r} is only a label. Its numbers are read as before."
    if old.node != new.node and not (new.is_foreign or new.sum):
        yield f"While node {old.node} reads {name!r}, the switch waits for node {new.node} to read it too."


def _boards(old: Site, new: Site) -> Iterator[str]:
    nodes_before, nodes = _nodes(old), _nodes(new)
    for node in nodes:
        if warning := airtime_warning(new, node):
            yield warning
        if node not in nodes_before:
            yield f"Node {node} is heard as soon as you have flashed it: `motefuse flash {node} --site FILE`."
            continue
        before, after = (site.nodes.get(node, Node()) for site in (old, new))
        parts = [f"its {key}" for key in _FLASHED_KEYS if getattr(before, key) != getattr(after, key)]
        parts += [f"the driver file {path}" for path in sorted(_files(new, node) - _files(old, node))]
        parts += radio_changes(old, new, node)
        if parts and (before.lorawan or after.lorawan):
            yield f"Node {node} gets {' and '.join(parts)} only from `motefuse flash {node} --site FILE`."
        elif parts:
            yield (
                f"Node {node} gets {' and '.join(parts)} only from `motefuse update {node} --site FILE` or "
                "`flash`."
            )
        if _address(before) != _address(after):
            yield f"Until then, the head may not hear node {node}, and its channels may be unknown."
        if after.lorawan and _spreading_factor(new, node) > _spreading_factor(old, node):
            yield f"Node {node} may go over its airtime until `retrain` has fitted the detector to its link."
    for node in nodes_before:
        if node not in nodes:
            yield f"Node {node} is no longer heard. Switch its board off."


def _address(node: Node) -> str | None:
    return node.lorawan.eui if node.lorawan else None


def _spreading_factor(site: Site, node: str) -> int:
    """It is 0 on Wi-Fi."""
    modem = site.modems().get(node)
    return site.lorawan.spreading_factor_of(modem) if site.lorawan and modem else 0


def _files(site: Site, node: str) -> set[str]:
    sensors = (channel.sensor for channel in site.channels.values() if channel.node == node)
    return {sensor.path for sensor in sensors if isinstance(sensor, File)}


def broker_note(old: Site, new: Site, cluster: str) -> str:
    """What a provisioned broker does not allow yet, or nothing."""
    before = permissions(old, [cluster])
    users = [
        user for user, lines in permissions(new, [cluster]).items() if set(lines) - set(before.get(user, ()))
    ]
    if not users:
        return ""
    return (
        f"The broker must give new access to {', '.join(users)}. If `provision` set it up, run `apply` "
        "where its folder is, or run `motefuse provision` there with this site file."
    )


def undoing(step: Applied, keys: list[Key]) -> str:
    parts = [_place(key) if len(key) == 2 else f"the {key[-1]} of {_place(key)}" for key in keys]
    return f"This undoes what {step.operator} applied from {step.path}: {', '.join(parts)}."


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))
