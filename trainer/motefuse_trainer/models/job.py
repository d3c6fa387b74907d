"""What a method offers for training: ways to fit a network, among which validation chooses."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from motefuse.errors import MotefuseError
from motefuse.models.slstm import MAX_HIDDEN
from motefuse.network import Network
from motefuse.rules import Rule
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.fitting.goal import Goal
from motefuse_trainer.fitting.safety_checks import fit_checks
from motefuse_trainer.progress import Say, hush

Result = TypeVar("Result")


@dataclass(frozen=True)
class Settings:
    """The choices that only some methods look at. Each is the `train` flag of the same name."""

    seed: int = 0
    fusion: str = "auto"
    hidden: int = 32
    horizon_ticks: int = 0

    def __post_init__(self) -> None:
        if not 1 <= self.hidden <= MAX_HIDDEN:
            raise MotefuseError(f"An LSTM has from 1 to {MAX_HIDDEN} hidden units, not {self.hidden}.")
        if self.horizon_ticks < 0 or self.seed < 0:
            raise MotefuseError("The horizon and the seed cannot be negative.")


class Job:
    """One dataset to fit to, with the work that its recipes share."""

    def __init__(
        self,
        dataset: Dataset,
        goal: Goal,
        settings: Settings,
        progress: Say = hush,
    ) -> None:
        self.dataset = dataset
        self.goal = goal
        self.settings = settings
        self.progress = progress
        self._inherited: dict[Callable[..., Any], Any] = {}
        self._done: dict[tuple[Any, ...], Any] = {}
        self._locks: dict[tuple[Any, ...], threading.Lock] = {}

    @property
    def checks(self) -> tuple[Rule, ...]:
        return self.shared(_checks)

    def on(self, dataset: Dataset) -> "Job":
        return Job(dataset, self.goal, self.settings, self.progress)

    def follow(self, earlier: "Job") -> None:
        """Let work carry on from what it made of an earlier part of the same dataset."""
        self._inherited = {
            key[0]: result for key, result in earlier._done.items() if key[0] in earlier._inherited
        }

    def inherited(self, work: Callable[..., Result]) -> Result | None:
        result: Result | None = self._inherited.setdefault(work, None)
        return result

    def random(self, purpose: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, purpose])

    def shared(self, work: Callable[..., Result], *settings: object) -> Result:
        """`work(self, *settings)`, done once, whichever thread asks first."""
        with self._locks.setdefault(key := (work, *settings), threading.Lock()):
            if key not in self._done:
                self._done[key] = work(self, *settings)
        result: Result = self._done[key]
        return result


def _checks(job: Job) -> tuple[Rule, ...]:
    return fit_checks(job.dataset)


@dataclass(frozen=True, eq=False)
class Recipe:
    model: str
    family: str  # recipes of one family differ only in how readily they alarm
    fit: Callable[[Job], Network]
    tune_threshold: bool = True  # its probability is worth trying other thresholds on
    robust: bool = False  # it rests on every channel and on few fitted numbers, so it wins a tie
