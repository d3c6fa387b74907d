"""Which bundle a cluster runs when the head starts: the one on the command line, or a pushed one."""

import hashlib
import logging
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from motefuse.bundle import Bundle
from motefuse.errors import MotefuseError
from motefuse.head.control.bundle_checks import checked
from motefuse.head.storage.state_db import Deployment, StateDb

KEPT_BUNDLES = 5  # to roll back to

_log = logging.getLogger(__name__)


class StartPlan(NamedTuple):
    """The bundle on the command line, those that the cluster runs and stages, and their stored record."""

    given: Bundle
    running: Bundle
    staged: Bundle | None
    deployment: Deployment


def plan_start(cluster: str, given: Bundle, state: StateDb, kept: dict[str, Bundle | None]) -> StartPlan:
    """A pushed bundle outlasts a restart, unless the file on the command line has changed.

    `kept` has the stored bundles that were loaded already, so that clusters can share them.
    """
    key = (
        hashlib.sha256(msgspec.json.encode(given.origin.site)).hexdigest() if given.origin.site else given.id
    )
    saved = state.deployments.get(cluster) or Deployment(key, given.id)

    def load(bundle_id: str) -> Bundle | None:
        if bundle_id and bundle_id != given.id and bundle_id not in kept:
            try:
                kept[bundle_id] = checked(state.bundle(bundle_id), given.network.runtime)
            except MotefuseError as error:
                kept[bundle_id] = None
                _log.error("The pushed bundle %s cannot run. %s", bundle_id, error)
        return given if bundle_id == given.id else kept.get(bundle_id)

    if saved.given == key and (running := load(saved.running)):
        staged = load(saved.staged)
        return StartPlan(given, running, staged, replace(saved, staged=staged.id if staged else ""))
    _log.warning(
        "Cluster %s runs the file on the command line, in place of the pushed %s.", cluster, saved.running
    )
    earlier = tuple(one for one in (saved.running, *saved.earlier) if one != given.id)
    deployment = Deployment(key, given.id, earlier=earlier[:KEPT_BUNDLES])
    state.save_deployment(cluster, deployment, {})
    return StartPlan(given, given, None, deployment)
