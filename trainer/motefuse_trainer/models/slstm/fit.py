"""Fitting a sparse LSTM network to a dataset."""

from functools import partial
from typing import TYPE_CHECKING

from motefuse.network import Network
from motefuse_trainer.models.job import Fit, Job, Recipe
from motefuse_trainer.models.value_features import value_policy

if TYPE_CHECKING:
    from motefuse_trainer.models.slstm.training_loop import TrainedLstm


def recipes(job: Job) -> list[Recipe]:
    # Rare events are learnt mostly from synthetic ones. Tuning the threshold on the few real events would set
    # it too high for a new kind of event, so it is tuned only for a goal that the user set.
    tune_threshold = bool(job.goal.miss_cost or job.goal.false_alarms_per_day) or not job.dataset.rare_events
    return [Recipe("slstm", f"{job.options.hidden} units", _fit, tune_threshold, slow=True)]


def _fit(job: Job, earlier: "TrainedLstm | None" = None) -> Fit:
    # Importing JAX takes a second, which the other methods need not wait for.
    from motefuse_trainer.models.slstm.training_loop import learn

    trained, site = learn(job, earlier), job.dataset.site
    rules = trained.values.stepped(trained.step_share)
    network = Network(site, rules, "slstm", trained.tables, value_policy(site, rules), job.dataset.classes)
    return Fit(network, warm_start=partial(_fit, earlier=trained))
