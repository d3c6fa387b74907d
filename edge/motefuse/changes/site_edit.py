"""Carrying a site file, or an edit of one, over to a bundle."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from motefuse.bundle import Bundle
from motefuse.changes.detector import on_site
from motefuse.changes.merge import Merge, differences
from motefuse.changes.renames import find_renames, renamed, same_channels
from motefuse.errors import MotefuseError
from motefuse.limits_bundle import limits_bundle, site_to_train
from motefuse.network import learned_channels
from motefuse.origin import Applied
from motefuse.readings.units import unit_factor
from motefuse.rules import check_rules_length
from motefuse.site.default_nodes import with_nodes
from motefuse.site.schema import Channel, DecisionRule, Node, Site
from motefuse.site.wiring import with_wiring

KEPT_FILES = 10  # of those that were applied
_WORKED_OUT = ("node", "unit", "resolution", "kind", "turn", "on_change", "timeout_seconds")  # by `train`


class Edited(NamedTuple):
    bundle: Bundle  # the same one, if the edit changes nothing that it does
    postponed: list[str]  # the parts of the edit that only training can put in force


def apply_file(bundle: Bundle, new: Site, operator: str = "", path: str = "") -> Edited:
    """Make a bundle's site that of a file. What the file leaves to `train` stays as it was trained.

    Raises MotefuseError if the detector cannot be kept. The result records the file, and who applied it.
    """
    if not new.channels:
        raise MotefuseError("The site file lists no channel. It must list all that the site is to have.")
    new, base, history = new.as_stored(), with_nodes(site_to_train(bundle)), bundle.origin.applied
    last = history[-1].site if history else bundle.origin.site or Site()
    try:
        renames = find_renames(base, new)
        renamed_base = renamed(base, renames)
        old = _as_written(renamed_base, new, renamed(last, renames))
        edited = _carry_over(bundle, renamed_base, old, new, with_wiring)
        history = history or (Applied(_as_written(base, new, last)),)
    except ValueError as error:
        raise MotefuseError(f"The site file does not fit the running bundle: {error}.") from error
    if edited.bundle is bundle:
        return edited
    history = (*history, Applied(new, operator, path, bundle.id))[-KEPT_FILES:]
    return edited._replace(bundle=edited.bundle.with_origin(replace(edited.bundle.origin, applied=history)))


def apply_edit(bundle: Bundle, old: Site, new: Site) -> Edited:
    """Change in a bundle what changed from one site file to the other, as a head does when it starts.

    Nobody is shown what the detector would lose, so it keeps all its channels. Raises MotefuseError if the
    result could be `clear` past one of the new site's hard limits.
    """
    base, learned = with_nodes(site_to_train(bundle)), learned_channels(bundle.network)
    try:
        stale = {name: now for name, now in base.renames().items() if name in old.channels}
        new = renamed(new, {name: now for name, now in stale.items() if now not in new.channels})
        old = renamed(old, stale)
        renames = find_renames(old, new)
        base = renamed(base, {name: now for name, now in renames.items() if now not in base.channels})
        old = renamed(old, renames)
        removed = [name for name in learned if name in old.channels.keys() - new.channels.keys()]
        kept = {name: old.channels[name] for name in removed}
        if learned:
            kept |= {name: old.channels[name] for name in new.channels if _is_unused(name, old, new, base)}
        edited = _carry_over(bundle, base, old, replace(new, channels=new.channels | kept), _with_sent_wiring)
    except ValueError as error:
        raise MotefuseError(f"The edit does not fit it: {error}.") from error
    edited.postponed.extend(f"the removal of {name!r}, which the detector still reads" for name in removed)
    return edited


def _with_sent_wiring(new: Site, running: Site) -> Site:
    """Only `apply` can check that a node takes new wiring, so a restart sends none where none was sent."""
    names = same_channels(running, new)
    channels = [names[name] for name in running.rewired_channels if name in names]
    outputs = [node for node in running.rewired_outputs if node in new.own_nodes()]
    return replace(new, rewired_channels=channels, rewired_outputs=outputs)


def _is_unused(name: str, old: Site, new: Site, base: Site) -> bool:
    """Whether a channel's only edit is one that no rule depends on."""
    if (before := old.channels.get(name)) is None:
        return False
    keys = differences(before, after := new.channels[name]).keys()
    unused = {"unit", "flip_to_one", "flip_to_zero", "loss"}
    if name not in base.rewired_channels:
        unused.add("sensor")
    return keys <= unused and (unit_factor(before.unit, after.unit) in (None, 1))


def _carry_over(
    bundle: Bundle, base: Site, old: Site, new: Site, wire: Callable[[Site, Site], Site]
) -> Edited:
    """`wire` takes the edited site and the running one, and says which wiring goes to the nodes."""
    network = bundle.network
    if new.period_seconds not in (0, base.period_seconds):
        raise MotefuseError(
            f"The bundle has a period of {base.period_seconds:g} s, and the site file has "
            f"{new.period_seconds:g} s. Another period needs `train`, and a restart of the head."
        )
    names = base.renames() | {name: name for name in base.channels}
    merge = Merge(base, old, new, [names[name] for name in learned_channels(network)])
    site = wire(merge.site, network.site)
    for key in ("rewired_channels", "rewired_outputs"):
        if set(getattr(site, key)) == set(sent := getattr(network.site, key)):
            site = replace(site, **{key: sent})  # another order is no change
    if network.is_trained:
        changed = on_site(network, site, merge.learned)
        if (seconds := _clear_seconds(new)) > _clear_seconds(old):
            clear_ticks = max(network.policy.clear_ticks, changed.site.ticks(seconds))
            changed = dataclasses.replace(changed, policy=replace(changed.policy, clear_ticks=clear_ticks))
        elif seconds < _clear_seconds(old):
            merge.postponed.append("the shorter clear_seconds")
        edited = bundle.with_network(changed)
    else:
        edited = limits_bundle(site)
        edited = edited.with_origin(replace(edited.origin, applied=bundle.origin.applied))
    if all(getattr(edited.network, key) == getattr(network, key) for key in ("site", "rules", "policy")):
        return Edited(bundle, merge.postponed)
    check_rules_length(edited.network.site, edited.network.rules)
    return Edited(edited, merge.postponed)


def _clear_seconds(site: Site) -> float:
    return (site.policy or DecisionRule()).clear_seconds


def _as_written(base: Site, new: Site, last: Site) -> Site:
    """A bundle's site without the values that `train` can work out, unless one of the two files sets them."""
    channels = {}
    for name, channel in base.channels.items():
        files = [site.channels[name] for site in (new, last) if name in site.channels]
        is_relation = channel.sum and not channel.has_limits and (" - " in name or " + " in name)
        if files:
            has_intervals = any(name in one.intervals for one in base.classes.values())
            channels[name] = _channel_as_written(channel, files, has_intervals)
        elif not is_relation:
            channels[name] = channel
    times = {
        key: 0 for key in ("heartbeat_ticks", "grace_ticks") if not (getattr(new, key) or getattr(last, key))
    }
    nodes = {}
    for name, node in base.nodes.items():
        is_given = new.heartbeat_ticks or any(
            one.nodes.get(name, Node()).heartbeat_ticks for one in (new, last)
        )
        nodes[name] = node if is_given else replace(node, heartbeat_ticks=0)
    used = {one.node or name for name, one in channels.items()}.union(base.output_nodes())
    nodes = {name: node for name, node in nodes.items() if name in used and node != Node()}
    return replace(base, channels=channels, nodes=nodes, **times)


def _channel_as_written(channel: Channel, files: list[Channel], has_intervals: bool) -> Channel:
    unset = Channel()
    keys = [*_WORKED_OUT, "renamed_from"]
    if has_intervals and not (channel.hysteresis or channel.alarm_after_seconds):
        keys += ["alarm_below", "alarm_above"]
    added = {
        key: getattr(unset, key)
        for key in keys
        if all(getattr(one, key) == getattr(unset, key) for one in files)
    }
    if channel.source and "timeout_seconds" in added and files[0].source:
        added_sleep = files[0].source.may_sleep is None and channel.source.may_sleep is False
        added["source"] = replace(channel.source, may_sleep=None) if added_sleep else channel.source
    return replace(channel, **added)
