"""Taking a pushed bundle from its last byte to a switch, so that a crash at any step leaves one whole bundle.

received → checked in another thread → saved as staged → nodes report under both → saved as running
"""

import hashlib
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from motefuse.bundle import Bundle
from motefuse.errors import MotefuseError
from motefuse.head.control.bundle_checks import check_channels, check_limits, check_period, checked
from motefuse.head.detection.cluster import Core, Cores
from motefuse.head.detection.detector import Verdict
from motefuse.head.inputs.router import check_tiers
from motefuse.head.storage.state_db import Deployment, Store

MOST_PUSHES = 4  # of different bundles at once
KEPT_BUNDLES = 5  # to roll back to

_log = logging.getLogger(__name__)


class Plan(NamedTuple):
    """What a cluster starts with."""

    given: Bundle
    running: Bundle
    staged: Bundle | None
    deployment: Deployment


def plan(cluster: str, given: Bundle, store: Store, kept: dict[str, Bundle | None]) -> Plan:
    """A pushed bundle outlasts a restart, unless the file on the command line has changed.

    `kept` shares loaded bundles between clusters.
    """
    key = (
        hashlib.sha256(msgspec.json.encode(given.origin.site)).hexdigest() if given.origin.site else given.id
    )
    saved = store.deployments.get(cluster) or Deployment(key, given.id)

    def load(bundle_id: str) -> Bundle | None:
        if bundle_id and bundle_id != given.id and bundle_id not in kept:
            try:
                kept[bundle_id] = checked(store.bundle(bundle_id), given.network.runtime)
            except MotefuseError as error:
                kept[bundle_id] = None
                _log.error("The pushed bundle %s cannot run. %s", bundle_id, error)
        return given if bundle_id == given.id else kept.get(bundle_id)

    if saved.given == key and (running := load(saved.running)):
        staged = load(saved.staged)
        return Plan(given, running, staged, replace(saved, staged=staged.id if staged else ""))
    _log.warning(
        "Cluster %s runs the file on the command line, in place of the pushed %s.", cluster, saved.running
    )
    earlier = tuple(one for one in (saved.running, *saved.earlier) if one != given.id)
    deployment = Deployment(key, given.id, earlier=earlier[:KEPT_BUNDLES])
    store.save_deployment(cluster, deployment, {})
    return Plan(given, given, None, deployment)


class Rollout:
    def __init__(self, store: Store, cores: Cores, clusters: Sequence[str], plans: Sequence[Plan]) -> None:
        self.on_change: Callable[[int, Verdict | None], None] = lambda cluster, verdict: None
        self.deployments = [one.deployment for one in plans]
        self._store, self._cores, self._names = store, cores, clusters
        self._given = [one.given for one in plans]
        self._pool = ThreadPoolExecutor(1)
        self._checking: dict[str, Future[Core]] = {}  # the latest few, by their content's digest
        self._waiting: dict[int, tuple[Future[Core], bool, bool]] = {}  # for a check; a rollback; forced
        built: dict[str, Core] = {}
        for cluster, one in enumerate(plans):
            if one.staged:
                built[one.staged.id] = built.get(one.staged.id) or cores.build(one.staged)
                cores.stage(cluster, built[one.staged.id], one.deployment.forced)

    def offer(
        self, cluster: int, content: bytes, forced: bool = False, returning: bool = False
    ) -> str | None:
        """The bundle's id once it is staged or running. None during its check, which goes on by itself."""
        if (digest := hashlib.sha256(content).hexdigest()) not in self._checking:
            runtime = self._given[cluster].network.runtime
            self._checking[digest] = self._pool.submit(lambda: self._cores.build(checked(content, runtime)))
            self._checking = dict(list(self._checking.items())[-MOST_PUSHES:])
        self._waiting[cluster] = (self._checking[digest], returning, forced)
        return self._take_checked(cluster)

    def previous(self, cluster: int) -> str:
        """What a rollback returns to: during a push, the bundle that is still running."""
        deployment = self.deployments[cluster]
        pushing = deployment.staged and not deployment.returning
        return deployment.running if pushing else next(iter(deployment.earlier), "")

    def roll_back(self, cluster: int, bundle_id: str, forced: bool) -> str | None:
        """As `offer`. Naming the bundle makes asking twice harmless."""
        deployment = self.deployments[cluster]
        if not (bundle_id := bundle_id or self.previous(cluster)):
            raise MotefuseError("No bundle has been pushed, so there is none to return to.")
        if bundle_id == deployment.running:
            self._waiting.pop(cluster, None)
            self._stage(cluster, self._cores.running[cluster], False, False)
            return bundle_id
        if bundle_id not in deployment.earlier:
            raise MotefuseError(f"The head does not have the bundle {bundle_id!r}. Push its file.")
        return self.offer(cluster, self._store.bundle(bundle_id), forced, returning=True)

    def tick(self) -> None:
        for cluster in list(self._waiting):
            try:
                self._take_checked(cluster)
            except MotefuseError as error:
                _log.error("Cluster %s keeps its bundle. %s", self._names[cluster], error)
        for cluster in self._cores.ready():
            old = self.deployments[cluster]
            # A rollback drops the bundle that it leaves, so that the next goes further back.
            earlier = [
                one for one in (*[old.running] * (not old.returning), *old.earlier) if one != old.staged
            ]
            new = Deployment(old.given, old.staged, earlier=tuple(earlier[:KEPT_BUNDLES]))
            if self._store.save_deployment(self._names[cluster], new, {}):
                self.deployments[cluster] = new
                _log.info("Cluster %s runs bundle %s.", self._names[cluster], new.running)
                self.on_change(cluster, self._cores.switch(cluster))

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _take_checked(self, cluster: int) -> str | None:
        if not self._waiting[cluster][0].done():
            return None
        check, returning, forced = self._waiting.pop(cluster)
        core, running = check.result(), self._cores.running[cluster].bundle
        check_period(core.bundle.network.site, running.network.site)
        if not returning:
            check_channels(core.bundle, self._given[cluster].network.site, running.network.site)
        if not (returning or forced):
            check_limits(core.bundle.network.site, running.network.site)
        check_tiers(core.bundle.network.site, self._names)
        self._stage(cluster, core, returning, forced)
        return core.bundle.id

    def _stage(self, cluster: int, core: Core, returning: bool, forced: bool) -> None:
        old, running = self.deployments[cluster], self._cores.running[cluster].bundle
        staged = "" if core.bundle.id == running.id else core.bundle.id
        if staged == old.staged and (old.forced or not forced):
            return
        new = replace(old, staged=staged, returning=returning, forced=forced)
        if not self._store.save_deployment(
            self._names[cluster], new, {one.id: one.content() for one in (running, core.bundle)}
        ):
            raise MotefuseError("The head cannot save the bundle. Check that its disk has room.")
        self.deployments[cluster] = new
        self._cores.stage(cluster, core if staged else None, forced)
        _log.info("Cluster %s is changing to bundle %s.", self._names[cluster], core.bundle.id)
        self.on_change(cluster, None)
