"""What a method offers for training: ways to fit a network, among which validation chooses."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from motefuse.network import Network
from motefuse.rules import Rule
from motefuse_trainer.checks import fit_checks
from motefuse_trainer.goal import Goal
from motefuse_trainer.study import Study

Result = TypeVar("Result")


@dataclass(frozen=True)
class Settings:
    """The choices that only some methods look at. Each is the `train` flag of the same name."""

    seed: int = 0
    fusion: str = "auto"


class Job:
    """One study to fit to, with the work that its recipes share."""

    def __init__(self, study: Study, goal: Goal, settings: Settings) -> None:
        self.study = study
        self.goal = goal
        self.settings = settings
        self._done: dict[tuple[Any, ...], Any] = {}

    @cached_property
    def checks(self) -> tuple[Rule, ...]:
        return fit_checks(self.study)

    def on(self, study: Study) -> "Job":
        return Job(study, self.goal, self.settings)

    def random(self, purpose: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, purpose])

    def shared(self, work: Callable[..., Result], *settings: object) -> Result:
        """`work(self, *settings)`, done once."""
        if (key := (work, *settings)) not in self._done:
            self._done[key] = work(self, *settings)
        result: Result = self._done[key]
        return result


@dataclass(frozen=True)
class Recipe:
    model: str
    variant: str
    fit: Callable[[Job], Network]
    graded: bool = True  # its probability is worth trying other thresholds on
