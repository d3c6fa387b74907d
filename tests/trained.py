"""Bundles that several tests use, each trained once."""

from functools import cache

import motefuse_trainer as trainer
from motefuse.models.training_options import TrainingOptions
from motefuse_trainer.dataset.classes import find_classes
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.dataset.infer_site import infer_site
from motefuse_trainer.logs.reading import read_logs
from motefuse_trainer.models.job import Job
from motefuse_trainer.scenarios.water import water


@cache
def water_bundle(model="logistic"):
    return trainer.train(water(rows=8 * 1440, seed=1), "event", model=model).bundle


def job_for(frame, label="event"):
    logs = read_logs([frame], trainer.LogOptions(label=label))
    return Job(Dataset.of(logs, infer_site(logs).with_default_times(), find_classes(logs)), TrainingOptions())
