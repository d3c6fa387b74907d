"""Training on a log in which nobody has marked the events."""

import dataclasses

import numpy as np
from msgspec.structs import replace

from motefuse.durations import duration
from motefuse.network import Network
from motefuse_trainer.models.job import Job
from motefuse_trainer.models.novelty.deviations import USUAL_SHIFT
from motefuse_trainer.models.novelty.fit import LEAST_COUNTED, USUAL_RATE, fit
from motefuse_trainer.progress import OnMessage

_CLEAR_TICKS = 2


def fit_unlabelled(job: Job, on_note: OnMessage) -> Network:
    dataset = job.dataset
    rate = job.goal.false_alarms_per_day or USUAL_RATE
    days = dataset.normal.sum() * dataset.site.period_seconds / 86_400
    if rate * days < LEAST_COUNTED:
        on_note(
            f"The log is too short to support {7 * rate:.2g} false alarms a week: it has "
            f"{duration(days * 86_400)}, and that takes {duration(LEAST_COUNTED / rate * 86_400)}. The "
            "thresholds are extrapolated, so expect more."
        )
    # Label the outliers as events, so that they widen neither the guards nor the thresholds.
    suspect = dataset.normal & ~job.deviations(USUAL_SHIFT).ordinary
    marked = dataclasses.replace(dataset, labels=np.where(suspect, np.int32(1), dataset.labels))
    network = fit(job.on(marked), USUAL_SHIFT, rate).network
    clear_ticks = min(_CLEAR_TICKS, dataset.site.heartbeat_ticks)
    return dataclasses.replace(network, policy=replace(network.policy, clear_ticks=clear_ticks))
