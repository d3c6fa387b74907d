"""Training the LSTM on evidence. It starts as the plain sum, and learns from augmented copies of the log."""

import math

import numpy as np

from motefuse.arrays import Floats, Tables
from motefuse.models import slstm
from motefuse.models.training_options import TrainingOptions
from motefuse_node.rule.evidence import NAT
from motefuse_node.rule.word import FLAG_BITS, KNOWN
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.logs.log import UNLABELLED
from motefuse_trainer.models.evidence.constants import THRESHOLD_SHARE
from motefuse_trainer.models.sent_evidence import SentEvidence
from motefuse_trainer.models.slstm import cell
from motefuse_trainer.models.slstm.batches import BATCH_SIZE, STRETCH_TICKS, Examples, draw_batch
from motefuse_trainer.models.slstm.trials import Trial, tables_of
from motefuse_trainer.models.value_features import ValueFeatures

_UNIT = 4 * NAT  # an input is about proportional to the evidence up to this, and grows slowly beyond
_FIRST_WEIGHT = 1.5  # of each channel, for an event and against normal
# The more events a log has, the further the network may move from the plain sum. The rate is also divided by
# the square root of the number of hidden units.
_RATE_AN_EVENT, _HIGHEST_RATE = 0.002, 0.2
_EPOCHS, _BATCHES_AN_EPOCH = 4, 6
_DECAY = 0.8  # of the rate, each epoch
_THRESHOLDS = (32, 16, 8, 4)  # of the head's gate; training meets them all, so that any can be chosen
_OFFSET = 0.5  # of the spread of a channel's evidence in normal time
_NOVEL_SHARE = 0.15  # the time in synthetic events, beside that of the rarer class
_NOVEL_MARGINS = (1.5, 4.0)  # the least and the most evidence in one
_DROPOUT_SHARE = 0.02  # of each channel's time


def learn(dataset: Dataset, sent: SentEvidence, options: TrainingOptions) -> Tables:
    random, channels = np.random.default_rng([options.seed, dataset.ticks]), len(sent.rules)
    values = ValueFeatures(
        list(sent.rules), np.zeros(channels, np.int32), np.full(channels, _UNIT, float), np.zeros(channels)
    )
    train_state = cell.new_train_state(*_plain_sum(dataset, sent.margin, options.hidden, random))
    state = (np.zeros((BATCH_SIZE, options.hidden), np.float32),) * 2
    rate = min(_HIGHEST_RATE, _RATE_AN_EVENT * len(dataset.events)) / options.hidden**0.5
    for _ in range(_EPOCHS):
        examples = _augmented(dataset, sent, random)
        for _ in range(_BATCHES_AN_EPOCH):
            batch = draw_batch(examples, dataset.events, values, random)
            threshold = float(random.choice(_THRESHOLDS)) / 2**slstm.VALUE_BITS
            train_state, state = cell.learn(train_state, state, batch, threshold, rate)
        rate *= _DECAY
    # A fresh copy has borderline events, which a large threshold would hide.
    copy = _augmented(dataset, sent, random)
    threshold = Trial(copy.words, copy.labels, values, 2).largest_threshold(train_state, _THRESHOLDS)
    return tables_of(train_state, values, threshold)


def _plain_sum(
    dataset: Dataset, margin: float, hidden: int, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return a matrix and a bias that alarm once the channels' inputs add up to the margin."""
    channels = len(dataset.counts)
    matrix = cell.random_matrix(channels, hidden, 2, random)
    bias = np.zeros(matrix.shape[1])
    towards = np.where(np.isin(np.arange(2), dataset.classes.alarms), _FIRST_WEIGHT, -_FIRST_WEIGHT)
    matrix[: slstm.INPUTS * channels : slstm.INPUTS, 3 * hidden :] = towards
    bias[3 * hidden :] = -towards * margin / _UNIT
    return matrix, bias


def _augmented(dataset: Dataset, sent: SentEvidence, random: np.random.Generator) -> Examples:
    """Add offsets, dropouts, and events that one channel alone finds new.

    Evidence is tidier on the log that it was fitted to than it will be later. Without the synthetic events, a
    channel that said nothing in that log could lose its weight.
    """
    known, evidence = (sent.words & KNOWN) != 0, (sent.words >> FLAG_BITS).astype(float)
    channels, event_ticks = evidence.shape[1], int(np.median(np.diff(dataset.events)))
    blocks = np.arange(dataset.ticks) // max(STRETCH_TICKS, event_ticks)
    spread = evidence[dataset.normal].clip(-sent.margin, sent.margin).std(axis=0)
    evidence += random.normal(0, _OFFSET * spread, (blocks[-1] + 1, channels))[blocks]
    known &= (random.random((blocks[-1] + 1, channels)) > _DROPOUT_SHARE)[blocks]

    labels, novel_ticks = dataset.labels.copy(), min(event_ticks, STRETCH_TICKS // 2)
    count = math.ceil(_NOVEL_SHARE * min(dataset.event.sum(), dataset.normal.sum()) / novel_ticks)
    for start in random.choice(np.flatnonzero(dataset.normal), count):
        span, channel = slice(start, start + novel_ticks), random.integers(channels)
        if dataset.normal[span].all() and known[span, channel].all():
            evidence[span, channel] += sent.margin * random.uniform(*_NOVEL_MARGINS)
            labels[span] = dataset.classes.alarms[0]

    # With events weighted like this, a probability of a half is where the evidence model would alarm.
    odds = dataset.event.sum() / dataset.normal.sum()
    weights = np.where(np.isin(labels, dataset.classes.alarms), odds**-THRESHOLD_SHARE, 1.0)
    words = np.where(known, evidence.astype(np.int32) << FLAG_BITS | KNOWN, 0)
    return Examples(words, labels, np.where(labels == UNLABELLED, 0, weights))
