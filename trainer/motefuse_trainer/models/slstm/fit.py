"""From a dataset to a sparse LSTM network."""

from motefuse.network import Network
from motefuse_trainer.models.job import Job, Recipe
from motefuse_trainer.models.value_features import value_policy


def recipes(job: Job) -> list[Recipe]:
    # Rare events are trained mostly from synthetic ones. The few real ones, which repeat each other, would
    # argue for a threshold that nothing new could pass, so it moves only for a goal that the user set.
    tune_threshold = bool(job.goal.miss_cost or job.goal.false_alarms_per_day) or not job.dataset.rare_events
    return [Recipe("slstm", f"{job.settings.hidden} units", _fit, tune_threshold)]


def _fit(job: Job) -> Network:
    # Importing JAX takes a second, which the other methods need not wait for.
    from motefuse_trainer.models.slstm.training_loop import learn

    trained, site = job.shared(learn), job.dataset.site
    rules = trained.values.stepped(trained.step_share)
    return Network(site, rules, "slstm", trained.tables, value_policy(site, rules), job.dataset.classes)
