"""Whether a pushed bundle can run here, and fits its cluster."""

import dataclasses
import io
from collections.abc import Iterable

from motefuse.bundle import Bundle
from motefuse.changes.radios import radio_changes
from motefuse.changes.renames import same_channels
from motefuse.errors import MotefuseError
from motefuse.head.detection.cluster import Cluster
from motefuse.rules import check_boards
from motefuse.site.schema import Site
from motefuse.site.wiring import keeping_wiring


def checked(content: bytes, runtime: str) -> Bundle:
    """Read a bundle, and make sure that it gives the same results here as where it was trained."""
    try:
        bundle = Bundle.read(io.BytesIO(content), "The bundle").on_runtime(runtime)
        bundle.check()
    except MotefuseError:
        raise
    except Exception as error:  # whatever a bundle makes a runtime raise, the running one must go on
        raise MotefuseError(f"The bundle cannot run on this head ({error}).") from error
    return bundle


def with_sent_wiring(bundle: Bundle, running: Site) -> Bundle:
    """A bundle that was trained from the site file does not know which wiring `apply` has sent."""
    return with_site(bundle, keeping_wiring(bundle.network.site, running))


def with_site(bundle: Bundle, site: Site) -> Bundle:
    """The sites may differ only in which wiring they send."""
    if site == bundle.network.site:
        return bundle
    return bundle.with_network(dataclasses.replace(bundle.network, site=site))


def check_period(new: Site, running: Site) -> None:
    if new.period_seconds != running.period_seconds:
        raise MotefuseError(
            f"The bundle ticks every {new.period_seconds:g} s, and the cluster every "
            f"{running.period_seconds:g} s. Train with the same period, or restart the head on this bundle."
        )


def check_base(cluster: Cluster, bundle: Bundle, base: str) -> None:
    """A bundle that was made from `base` must not replace anything that came after that one."""
    staged = cluster.staging.detector.bundle.id if cluster.staging else bundle.id
    if bundle.id != cluster.bundle.id and (cluster.bundle.id, staged) != (base, bundle.id):
        raise MotefuseError(
            "Someone else has changed the cluster meanwhile, so nothing was applied. Run `apply` again once "
            "that is done, to see what your file would change then."
        )
    if cluster.problem:
        raise MotefuseError(cluster.problem)


def check_limits(new: Site, running: Site) -> None:
    names = same_channels(running, new)
    for name, channel in running.channels.items():
        kept = new.channels[names[name]] if name in names else None
        for limit in ("alarm_below", "alarm_above"):
            if getattr(channel, limit) is not None and getattr(kept, limit, None) is None:
                raise MotefuseError(
                    f"The bundle lacks the {limit} that {name!r} has now. Train with the cluster's --site, "
                    "or add --force to drop it."
                )


def check_channels(bundle: Bundle, given: Site, running: Site) -> None:
    """Each channel must get its readings from the node or source that the cluster has for it."""
    known, site = given.channels | running.channels, bundle.network.site
    known |= {name: running.channels[old] for name, old in same_channels(site, running).items()}
    for name, channel in site.measured_channels().items():
        if channel.is_foreign:
            continue
        if name not in known:
            problem = "which the cluster does not have"
        elif known[name].is_foreign:
            problem = "with no source, though the cluster has one for it"
        elif channel.node != known[name].node:
            problem = f"on node {channel.node}, and the cluster has it on {known[name].node}"
        else:
            continue
        raise MotefuseError(
            f"The bundle has the channel {name!r} {problem}. Train with the cluster's --site, or first "
            "change the site with `motefuse apply`."
        )
    for node in set(site.own_nodes()).intersection(running.own_nodes()):
        if parts := radio_changes(running, site, node):
            raise MotefuseError(
                f"The bundle has other LoRaWAN settings than the cluster, and node {node} gets {parts[0]} "
                "only from `flash`. Train with the cluster's --site, or first change the site with `motefuse "
                "apply`."
            )
    check_boards(bundle.network.site, bundle.network.rules)


def check_tiers(site: Site, clusters: Iterable[str]) -> None:
    if own := {channel.cluster for channel in site.channels.values()}.intersection(clusters):
        raise MotefuseError(
            f"The cluster {min(own)} cannot be one of its own channels. Give this head another --cluster."
        )
