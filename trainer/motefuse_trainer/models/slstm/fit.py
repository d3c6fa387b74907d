"""Fitting a sparse LSTM network to a dataset."""

from functools import partial
from typing import TYPE_CHECKING

from motefuse.network import Network
from motefuse_trainer.models.job import Fit, Job, Recipe
from motefuse_trainer.models.sent_evidence import sends_evidence, sent_evidence
from motefuse_trainer.models.value_features import value_policy

if TYPE_CHECKING:
    from motefuse_trainer.models.slstm.training_loop import TrainedLstm


def recipes(job: Job) -> list[Recipe]:
    family, has_goal = (
        f"{job.options.hidden} units",
        bool(job.goal.miss_cost or job.goal.false_alarms_per_day),
    )
    if sends_evidence(job.dataset):
        return [Recipe("slstm", f"{family} on evidence", _fit_to_evidence, has_goal, slow=True)]
    # Rare events are learnt mostly from synthetic ones. Tuning the threshold on the few real events would set
    # it too high for a new kind of event, so it is tuned only for a goal that the user set.
    return [Recipe("slstm", family, _fit_to_readings, has_goal or not job.dataset.rare_events, slow=True)]


def _fit_to_evidence(job: Job) -> Fit:
    # Importing JAX takes a second, which the other methods need not wait for.
    from motefuse_trainer.models.slstm.evidence_training import learn

    dataset, sent = job.dataset.thinned, sent_evidence(job)
    tables = learn(dataset, sent, job.options)
    return Fit(Network(dataset.site, sent.rules, "slstm", tables, sent.policy, dataset.classes))


def _fit_to_readings(job: Job, earlier: "TrainedLstm | None" = None) -> Fit:
    from motefuse_trainer.models.slstm.training_loop import learn

    trained, site = learn(job, earlier), job.dataset.site
    rules = trained.values.stepped(trained.step_share)
    network = Network(site, rules, "slstm", trained.tables, value_policy(site, rules), job.dataset.classes)
    return Fit(network, warm_start=partial(_fit_to_readings, earlier=trained))
