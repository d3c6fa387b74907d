"""What a model is given to fit to (`Job`), what it offers (`Recipe`), and what a fit returns (`Fit`)."""

from collections.abc import Callable
from dataclasses import dataclass

from motefuse.models.training_options import TrainingOptions
from motefuse.network import Network
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.fitting.goal import Goal
from motefuse_trainer.fitting.safety_checks import fit_checks
from motefuse_trainer.models.bits.samples import bit_samples
from motefuse_trainer.models.evidence.tables import fit_evidence
from motefuse_trainer.models.value_features import fit_value_features
from motefuse_trainer.parallel import computed_once
from motefuse_trainer.progress import OnMessage, discard


class Job:
    """A dataset and the user's options, with the preprocessing that several recipes need.

    Each of its functions is computed on first use, and is then shared by all the recipes.
    """

    def __init__(self, dataset: Dataset, options: TrainingOptions, progress: OnMessage = discard) -> None:
        self.dataset = dataset
        self.options = options
        self.goal = Goal.of(options)
        self.progress = progress
        # These do not refer to `self`, so that a fold's arrays are freed as soon as its job is dropped.
        self.checks = checks = computed_once(lambda: fit_checks(dataset))
        self.evidence = computed_once(lambda: fit_evidence(dataset.thinned, checks(), options.seed))
        self.bit_samples = computed_once(lambda: bit_samples(dataset, checks()))
        self.value_features = computed_once(lambda: fit_value_features(dataset, checks(), options.seed))

    def on(self, dataset: Dataset) -> "Job":
        """Return a job with the same options for another dataset."""
        return Job(dataset, self.options, self.progress)


@dataclass(frozen=True, eq=False)
class Fit:
    network: Network
    # If set, the next and longer part of the same log is fitted with this, which starts from this fit.
    warm_start: Callable[[Job], "Fit"] | None = None


@dataclass(frozen=True, eq=False)
class Recipe:
    """One way to fit a model: a variant with fixed hyperparameters. A model's first recipe is its default."""

    model: str
    family: str  # recipes of one family differ only in how readily they alarm
    fit: Callable[[Job], Fit]
    tune_threshold: bool = True  # whether to try other thresholds on its probability, and other waits
    slow: bool = False  # it takes much longer than the others, so it is started first
