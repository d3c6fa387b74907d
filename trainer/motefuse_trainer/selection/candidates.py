"""Candidates: a recipe combined with each alarm threshold and timing that is worth trying."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from motefuse.alarm_policy import Policy
from motefuse.codes import CERTAIN
from motefuse.models import model_class
from motefuse.network import Network
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.fitting.message_budget import within_budget
from motefuse_trainer.fitting.site_policy import with_site_policy
from motefuse_trainer.models.job import Job, Recipe

_THRESHOLDS = (0.35, 0.65, 0.2, 0.8, 0.1, 0.9, 0.97, 0.99)
_TIMINGS = ((1, 1), (1, 3), (3, 3), (1, 10), (3, 10), (10, 10))  # ticks to confirm and to clear
_WAITS_AN_EVENT = 5


@dataclass(frozen=True)
class Candidate:
    recipe: Recipe
    threshold: float | None = None  # None keeps the recipe's own
    confirm_ticks: int = 1
    clear_ticks: int = 1

    def policy(self, fitted: Policy) -> Policy:
        low = fitted.low if self.threshold is None else round(self.threshold * CERTAIN) - 1
        # With a confirmation time, only near certainty may skip it.
        high = low + 1 if self.confirm_ticks == 1 else max(low + 1, CERTAIN - (CERTAIN - low) // 200)
        return replace(
            fitted, low=low, high=high, confirm_ticks=self.confirm_ticks, clear_ticks=self.clear_ticks
        )

    def fit(self, job: Job) -> Network:
        network = self.recipe.fit(job).network
        return apply_policy_and_budget(dataclasses.replace(network, policy=self.policy(network.policy)), job)


def apply_policy_and_budget(network: Network, job: Job) -> Network:
    """Apply the site's own alarm policy and the message budget, if the user gave them."""
    return within_budget(with_site_policy(network), job.dataset.thinned, job.goal.messages_per_day)


def candidates(recipe: Recipe, dataset: Dataset) -> Iterator[Candidate]:
    if dataset.site.policy:
        yield Candidate(recipe)
        return
    # A confirm or clear time must be short beside a typical event, or it would suit only the longest ones. It
    # must also fit in a heartbeat, so that an alarm can end within a shortened outage.
    longest_wait = min(np.median(np.diff(dataset.events)) / _WAITS_AN_EVENT, dataset.site.heartbeat_ticks)
    if not dataset.persistent:
        longest_wait = 1
    timings = [timing for timing in _TIMINGS if max(timing) <= max(1, longest_wait)]
    for threshold in (None, *(_THRESHOLDS if recipe.tune_threshold else ())):
        # A model whose probability is always 0 or 1 has no uncertain range to confirm.
        for confirm_ticks, clear_ticks in timings:
            if confirm_ticks == 1 or model_class(recipe.model).gives_probability:
                yield Candidate(recipe, threshold, confirm_ticks, clear_ticks)
