"""Candidates: a recipe at its own operating point, and at any others that are worth trying."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from motefuse.alarm_policy import Policy
from motefuse.codes import CERTAIN
from motefuse.network import Network
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.fitting.airtime_budget import within_airtime
from motefuse_trainer.fitting.message_budget import within_budget
from motefuse_trainer.fitting.site_policy import with_site_policy
from motefuse_trainer.models.job import Job, Recipe

_THRESHOLDS = (0.35, 0.65, 0.2, 0.8, 0.1, 0.9, 0.97, 0.99)
_WAIT_SHARE = 0.1  # of a typical event; a longer wait would suit only the longest events


@dataclass(frozen=True)
class Candidate:
    recipe: Recipe
    # Each None keeps what the recipe fitted.
    threshold: float | None = None
    waits: tuple[int, int] | None = None  # the ticks to confirm an alarm, and to clear it

    def policy(self, fitted: Policy) -> Policy:
        if self.threshold is None and self.waits is None:
            return fitted
        low = fitted.low if self.threshold is None else round(self.threshold * CERTAIN) - 1
        confirm_ticks, clear_ticks = self.waits or (fitted.confirm_ticks, fitted.clear_ticks)
        # With a confirmation time, only near certainty may skip it.
        high = low + 1 if confirm_ticks == 1 else max(low + 1, CERTAIN - (CERTAIN - low) // 200)
        return replace(fitted, low=low, high=high, confirm_ticks=confirm_ticks, clear_ticks=clear_ticks)

    def fit(self, job: Job) -> Network:
        network = self.recipe.fit(job).network
        return apply_policy_and_budget(dataclasses.replace(network, policy=self.policy(network.policy)), job)


def apply_policy_and_budget(network: Network, job: Job, must_fit: bool = True) -> Network:
    """Apply the site's own alarm policy and the message budget, if the user gave them, and the airtime."""
    network = within_budget(with_site_policy(network), job.dataset.thinned, job.goal.messages_per_day)
    # Repeats depend on the downlinks of the last 24 hours, which the short stretches of `thinned` would hide.
    return within_airtime(network, job.dataset, must_fit)


def candidates(recipe: Recipe, dataset: Dataset) -> Iterator[Candidate]:
    """The first is the recipe as it is."""
    if dataset.site.policy or not recipe.tune_threshold:
        yield Candidate(recipe)
        return
    # A wait must fit in a heartbeat, so that an alarm can end within a shortened outage.
    wait = min(round(_WAIT_SHARE * float(np.median(np.diff(dataset.events)))), dataset.site.heartbeat_ticks)
    other_waits = [(1, wait), (wait, wait)] if dataset.persistent and wait > 1 else []
    for threshold in (None, *_THRESHOLDS):
        for waits in (None, *other_waits):
            yield Candidate(recipe, threshold, waits)
