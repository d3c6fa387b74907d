"""Taking a pushed bundle from its last byte to the switch. A crash at any step leaves one whole bundle.

| State    | Kept in               | What ends it                     | Next state              |
|----------|-----------------------|----------------------------------|-------------------------|
| settled  |                       | a push or a rollback             | checking                |
| checking | `_checking`           | the check fails                  | as before               |
|          |                       | the check passes                 | staged                  |
| staged   | the stored deployment | `Staging.is_ready`               | settled, on the new one |
|          |                       | a rollback to the running bundle | settled, on the old one |
|          |                       | another push                     | checking, still staged  |
"""

import hashlib
import io
import logging
from collections.abc import Mapping
from concurrent.futures import Executor, Future
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from motefuse.bundle import Bundle
from motefuse.errors import MotefuseError
from motefuse.head.control import bundle_checks
from motefuse.head.control.lorawan_checks import DeviceOwners, check_broker
from motefuse.head.control.start_plan import KEPT_BUNDLES, StartPlan, given_digest, lost_problem
from motefuse.head.detection.batch import Batch
from motefuse.head.detection.cluster import Cluster
from motefuse.head.detection.cluster_group import ClusterGroup
from motefuse.head.events import BundleSwitched, Decided, Event, RulesChanged, decided
from motefuse.head.storage.state_db import BundleTrace, Deployment, StateDb
from motefuse.rules import NodeRules
from motefuse.site.schema import Site
from motefuse.site.wiring import check_keeps_wiring, sends_wiring

MOST_PUSHES = 4  # of different bundles at once

_log = logging.getLogger(__name__)


class Progress(NamedTuple):
    bundle_id: str | None  # None while the bundle is being checked
    events: list[Event]


class _Check(NamedTuple):
    batch: Future[Batch]
    forced: bool
    is_rollback: bool
    base: str


class Rollout:
    def __init__(
        self,
        state: StateDb,
        clusters: ClusterGroup,
        plans: Mapping[str, StartPlan],
        checker: Executor,
        owners: DeviceOwners,
    ) -> None:
        """`checker` runs the slow check of a bundle, so that the head goes on deciding meanwhile."""
        self._state, self._clusters, self._checker = state, clusters, checker
        self._owners = owners
        self._deployments = {cluster: plans[cluster.name].deployment for cluster in clusters}
        self._given = {cluster: plans[cluster.name].given for cluster in clusters}
        self._recent: dict[str, Future[Batch]] = {}  # the latest few checks, by the content's digest
        self._checking: dict[Cluster, _Check] = {}
        for cluster in clusters:
            cluster.withhold_clear(plans[cluster.name].problem)
            cluster.lost_rules = plans[cluster.name].deployment.lost_rules

    def offer(
        self, cluster: Cluster, content: bytes, forced: bool, is_rollback: bool = False, base: str = ""
    ) -> Progress:
        """Check a bundle, and then stage it. Offering it again does no harm, and shows how far it has got."""
        digest, wired = hashlib.sha256(content).hexdigest(), Site()
        if not is_rollback and sends_wiring((meant := self._meant_bundle(cluster)).network.site):
            digest, wired = digest + meant.id, meant.network.site
        if digest not in self._recent:
            runtime, slots = self._given[cluster].network.runtime, len(self._clusters)
            self._recent[digest] = self._checker.submit(
                lambda: Batch(
                    bundle_checks.with_sent_wiring(bundle_checks.checked(content, runtime), wired), slots
                )
            )
            self._recent = dict(list(self._recent.items())[-MOST_PUSHES:])
        self._checking[cluster] = _Check(self._recent[digest], forced, is_rollback, base)
        return self._stage_if_checked(cluster)

    def previous(self, cluster: Cluster) -> str:
        """The bundle that a rollback returns to. During a push, that is the one that is still running."""
        deployment = self._deployments[cluster]
        if deployment.suspended or (deployment.staged and not deployment.returning):
            return deployment.running
        return next(iter(deployment.earlier), "")

    def roll_back(self, cluster: Cluster, bundle_id: str, forced: bool) -> Progress:
        """Offer an earlier bundle. If the request names it, asking twice does not go back twice."""
        deployment = self._deployments[cluster]
        if not (bundle_id := bundle_id or self.previous(cluster)):
            raise MotefuseError("No bundle has been pushed, so there is none to return to.")
        if bundle_id == deployment.running:
            self._checking.pop(cluster, None)
            if deployment.suspended and not deployment.staged:
                self._give_up_suspended(cluster, forced)
                return Progress(bundle_id, [RulesChanged(cluster)])
            return Progress(bundle_id, self._stage(cluster, cluster.running.batch, False, False))
        if bundle_id not in deployment.earlier:
            raise MotefuseError(f"The head does not have the bundle {bundle_id!r}. Push its file.")
        return self.offer(cluster, self._state.bundle(bundle_id), forced, is_rollback=True)

    def suspend_lost(self, cluster: Cluster, lost: BundleTrace, rules: dict[str, NodeRules]) -> list[Event]:
        """Have the running bundle stand in for one that ran before the head had any state."""
        new = replace(
            self._deployments[cluster], suspended=lost.bundle or "unknown", lost=lost, lost_rules=rules
        )
        self._state.save_deployment(cluster.name, new, {cluster.bundle.id: cluster.bundle.content()})
        self._deployments[cluster], cluster.lost_rules = new, rules
        cluster.withhold_clear(lost_problem(lost))
        _log.error("Cluster %s: %s", cluster.name, cluster.problem)
        return [*decided(cluster, cluster.running.end_clear()), RulesChanged(cluster)]

    def trace(self, cluster: Cluster) -> BundleTrace:
        """What a head that takes this one's place must know: the bundle that is meant to decide."""
        deployment = self._deployments[cluster]
        if deployment.suspended:
            return deployment.lost or BundleTrace(True, deployment.suspended)
        network = cluster.bundle.network
        return BundleTrace(network.is_trained, cluster.bundle.id, rewired=sends_wiring(network.site))

    def tick(self) -> list[Event]:
        events = []
        for cluster in list(self._checking):
            try:
                events += self._stage_if_checked(cluster).events
            except MotefuseError as error:
                _log.error("Cluster %s keeps its bundle. %s", cluster.name, error)
        for cluster in sorted(self._clusters.staging, key=lambda one: one.slot):
            if cluster.staging and cluster.staging.is_ready():
                events += self._switch(cluster)
        return events

    def _meant_bundle(self, cluster: Cluster) -> Bundle:
        """The suspended bundle, if there is one that can be read, and otherwise the running one."""
        if suspended := self._deployments[cluster].suspended:
            with suppress(MotefuseError):
                return Bundle.read(io.BytesIO(self._state.bundle(suspended)), "The bundle")
        return cluster.bundle

    def _check_wiring(self, cluster: Cluster, new: Site) -> None:
        check_keeps_wiring(new, self._meant_bundle(cluster).network.site)
        if (lost := self._deployments[cluster].lost) and lost.rewired and not sends_wiring(new):
            raise MotefuseError(
                "The bundle that this head lacks had sent nodes new wiring, and this one sends none. Restore "
                "a backup, or flash or update those nodes with the present site file and add --force."
            )

    def _give_up_suspended(self, cluster: Cluster, forced: bool) -> None:
        old = self._deployments[cluster]
        if not forced:
            raise MotefuseError(
                "The cluster's own detector cannot run. Without it, the cluster would be clear "
                "during events that it detects. Add --force to accept that."
            )
        if not self._settle(cluster, old.running, old.earlier):
            raise MotefuseError("The head cannot save the change. Check that its disk has room.")

    def _settle(self, cluster: Cluster, running: str, earlier: tuple[str, ...]) -> bool:
        """Record that this bundle decides from now on. Returns whether that could be saved."""
        given = self._given[cluster]
        earlier = tuple(bundle_id for bundle_id in earlier if bundle_id != running)[:KEPT_BUNDLES]
        new = Deployment(given_digest(given), running, earlier=earlier, site=given.origin.site)
        if not self._state.save_deployment(cluster.name, new, {}):
            return False
        self._deployments[cluster] = new
        cluster.withhold_clear("")
        cluster.lost_rules = {}
        _log.info("Cluster %s runs bundle %s.", cluster.name, running)
        return True

    def _stage_if_checked(self, cluster: Cluster) -> Progress:
        if not self._checking[cluster].batch.done():
            return Progress(None, [])
        check = self._checking.pop(cluster)
        batch, running = check.batch.result(), cluster.running.site
        site = batch.bundle.network.site
        bundle_checks.check_period(site, running)
        if check.base:
            bundle_checks.check_base(cluster, batch.bundle, check.base)
        # `apply` has shown the operator each change, and a rollback may take just those back.
        is_shown = batch.bundle.origin.is_change_of(cluster.bundle.id) or (
            check.is_rollback and cluster.bundle.origin.is_change_of(batch.bundle.id)
        )
        if not (check.is_rollback or is_shown or batch.bundle.id == cluster.bundle.id):
            bundle_checks.check_channels(batch.bundle, self._given[cluster].network.site, running)
        if not (check.forced or is_shown):
            bundle_checks.check_limits(site, running)
        if not (check.forced or check.is_rollback):
            self._check_wiring(cluster, site)
        bundle_checks.check_tiers(site, self._clusters.by_name)
        if not check.is_rollback:
            check_broker(site, self._given[cluster].network.site)
        self._owners.claim(cluster.name, site)
        return Progress(batch.bundle.id, self._stage(cluster, batch, check.forced, check.is_rollback))

    def _stage(self, cluster: Cluster, batch: Batch, forced: bool, is_rollback: bool) -> list[Event]:
        old = self._deployments[cluster]
        staged = "" if batch.bundle.id == cluster.bundle.id else batch.bundle.id
        if staged == old.staged and (old.forced or not forced):
            return []
        new = replace(old, staged=staged, returning=is_rollback, forced=forced)
        contents = {bundle.id: bundle.content() for bundle in (cluster.bundle, batch.bundle)}
        if not self._state.save_deployment(cluster.name, new, contents):
            raise MotefuseError("The head cannot save the bundle. Check that its disk has room.")
        self._deployments[cluster] = new
        self._clusters.stage(cluster, batch if staged else None, forced)
        _log.info("Cluster %s is changing to bundle %s.", cluster.name, batch.bundle.id)
        return [RulesChanged(cluster)]

    def _switch(self, cluster: Cluster) -> list[Event]:
        old = self._deployments[cluster]
        # A rollback drops the bundle that it leaves, so that the next one goes further back.
        earlier = old.earlier if old.returning else (old.running, *old.earlier)
        if not self._settle(cluster, old.staged, earlier):
            return []
        return [
            Decided(cluster, self._clusters.switch(cluster)),
            RulesChanged(cluster),
            BundleSwitched(cluster),
        ]
