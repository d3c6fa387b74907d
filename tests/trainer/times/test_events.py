"""Events are counted and measured within one recording, and never across a long outage."""

import numpy as np
import pytest

from motefuse.codes import ALARM, CLEAR
from motefuse.network import Classes
from motefuse.site.schema import Channel, Site
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.logs.log import UNLABELLED
from motefuse_trainer.replay.metrics import CAUGHT, EVENTS, tally
from motefuse_trainer.selection.folds import validation_blocks

SITE = Site(period_seconds=60, channels={"level": Channel(node="tank", resolution=1)})


def dataset_of(*recordings):
    labels = np.concatenate(recordings).astype(np.int32)
    starts = np.cumsum([0, *map(len, recordings[:-1])])
    return Dataset(
        SITE, Classes(), np.zeros((1, len(labels)), np.int32), labels, starts, np.ones(len(starts))
    )


def test_files_that_are_all_event_are_an_event_each():
    dataset = dataset_of([0] * 10, [1] * 20, [1] * 20, [1] * 20)
    assert dataset.events.tolist() == [[10, 30], [30, 50], [50, 70]]
    assert [block[0] for block in validation_blocks(dataset)] == [30, 50]


def test_a_log_with_no_event_has_none():
    assert dataset_of([0] * 10, [0] * 5).events.shape == (0, 2)


@pytest.mark.parametrize(("unlabelled_ticks", "events"), [(1, 1), (5, 1), (6, 2), (200, 2)])
def test_the_dataset_and_the_tally_both_end_an_event_at_a_long_outage(unlabelled_ticks, events):
    dataset = dataset_of([0] * 9 + [1] * 9 + [UNLABELLED] * unlabelled_ticks + [1] * 9 + [0] * 9)
    decisions = np.where(np.arange(dataset.ticks) == 12, ALARM, CLEAR).astype(np.int8)
    labelled = dataset.labels != UNLABELLED
    total = tally(decisions, dataset.event, labelled, labelled, np.array([0, dataset.ticks]))[0]
    assert (len(dataset.events), total[EVENTS], total[CAUGHT]) == (events, events, 1)


def test_an_event_at_the_end_of_one_file_does_not_disturb_the_next():
    dataset = dataset_of([0] * 1000 + [1] * 10, [0] * 1000)
    assert dataset.calm[1010:].all()
    assert not dataset.calm[960:1010].any()


def test_short_files_of_one_class_each_are_lasting_events():
    assert dataset_of(*[[0] * 2, [1] * 2] * 10, *[[0], [1]] * 10).persistent
