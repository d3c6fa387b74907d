"""Training the LSTM on readings and choosing its gates, both validated with the head's integer kernel."""

from dataclasses import dataclass

import numpy as np

from motefuse.arrays import Tables
from motefuse.codes import CERTAIN
from motefuse.models import slstm
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.logs.log import UNLABELLED
from motefuse_trainer.models.job import Job
from motefuse_trainer.models.slstm import cell
from motefuse_trainer.models.slstm.augmentation import augmented
from motefuse_trainer.models.slstm.batches import BATCH_SIZE, Examples, draw_batch, held_out_ticks
from motefuse_trainer.models.slstm.trials import Trial, tables_of
from motefuse_trainer.models.value_features import STEP_SHARES, ValueFeatures, all_words

# Each epoch has its own send step, so that the network works with whichever is chosen.
_TRAINED_SHARES = (0.3, 0.4, 0.15, 0.5)
_THRESHOLDS = (8, 4, 2)  # larger ones hide borderline events, which the validation set rarely has
_TRAINED_THRESHOLDS, _USUAL_THRESHOLD = (0, 32, 24, 16, 8, 4), 16
# The MCC that the nodes' gate may cost. It saves messages, so it is allowed more than the head's gate.
_STEP_TOLERANCE = 0.015
_LEARNING_RATE = 0.2  # divided by the square root of the number of hidden units
_DECAY = 0.8  # of the rate, each epoch
_WARM_START_EPOCHS = 3  # a warm start begins at the learning rate of this epoch
_BATCHES_AN_EPOCH = 12
_MOST_EPOCHS, _MOST_FURTHER_EPOCHS = 8, 3
_PATIENCE = 2
_LEAST_GAIN = 0.03  # of the held-out loss
_MAX_VALIDATION_TICKS = 12_000


@dataclass(frozen=True, eq=False)
class TrainedLstm:
    train_state: cell.TrainState
    values: ValueFeatures
    step_share: float
    tables: Tables


def learn(job: Job, earlier: TrainedLstm | None) -> TrainedLstm:
    """Train the LSTM. It starts from `earlier`, a fit to the start of the same log, if the features match."""
    dataset, values = job.dataset.thinned, job.value_features()
    random = np.random.default_rng([job.options.seed, job.dataset.ticks])
    hidden = job.options.hidden
    same_features = earlier and all(
        old.feature == new.feature for old, new in zip(earlier.values.rules, values.rules, strict=True)
    )
    train_state = earlier.train_state if earlier and same_features else _initial_state(job, random)
    validation = _ValidationSet(augmented(dataset, values, random), values)
    state = (np.zeros((BATCH_SIZE, hidden), np.float32),) * 2
    best, least_loss, waited = train_state, validation.loss(train_state), 0
    first_epoch = _WARM_START_EPOCHS if same_features else 0
    for epoch in range(_MOST_FURTHER_EPOCHS if same_features else _MOST_EPOCHS):
        copy = augmented(dataset, values, random)
        words = all_words(copy, values.stepped(_TRAINED_SHARES[epoch % len(_TRAINED_SHARES)]))
        counted = (copy.labels != UNLABELLED) & ~held_out_ticks(dataset)
        examples = Examples(words, copy.labels, counted.astype(float))
        for _ in range(_BATCHES_AN_EPOCH):
            threshold = float(random.choice(_TRAINED_THRESHOLDS)) / 2**slstm.VALUE_BITS
            train_state, state = cell.learn(
                train_state,
                state,
                draw_batch(examples, dataset.events, values, random),
                threshold,
                _LEARNING_RATE * _DECAY ** (epoch + first_epoch) / hidden**0.5,
            )
        loss = validation.loss(train_state)
        job.progress(f"  LSTM epoch {epoch + 1}: held-out loss {loss:.4f}")
        waited = 0 if loss < least_loss * (1 - _LEAST_GAIN) else waited + 1
        if loss < least_loss:
            best, least_loss = train_state, loss
        if waited >= _PATIENCE:
            break
    step_share, threshold = validation.cheapest_gates(best)
    return TrainedLstm(best, values, step_share, tables_of(best, values, threshold))


def _initial_state(job: Job, random: np.random.Generator) -> cell.TrainState:
    matrix = cell.random_matrix(
        len(job.dataset.counts), job.options.hidden, len(job.dataset.classes.names), random
    )
    return cell.new_train_state(matrix, np.zeros(matrix.shape[1]))


class _ValidationSet:
    """The held-out blocks of one augmented copy, end to end. A log too short to spare any is used whole."""

    def __init__(self, copy: Dataset, values: ValueFeatures) -> None:
        self._dataset, self._values = copy, values
        held = held_out_ticks(self._dataset)
        self._ticks = np.flatnonzero(held | (not self._dataset.event[held].any()))
        self._ticks = self._ticks[self._dataset.labels[self._ticks] != UNLABELLED][-_MAX_VALIDATION_TICKS:]
        self._usual = self._sent(_TRAINED_SHARES[0])

    def loss(self, train_state: cell.TrainState) -> float:
        probabilities = self._usual.probabilities(train_state, _USUAL_THRESHOLD)
        right = probabilities[np.arange(len(self._ticks)), self._usual.labels]
        return float(-np.log((right + 1) / CERTAIN).mean())

    def cheapest_gates(self, train_state: cell.TrainState) -> tuple[float, int]:
        """Return the largest send step, and then the largest threshold, that cost almost no MCC."""
        needed = self._sent(0).mcc(train_state, 0) - _STEP_TOLERANCE
        share = next((s for s in STEP_SHARES if self._sent(s).mcc(train_state, 0) >= needed), STEP_SHARES[-1])
        return share, self._sent(share).largest_threshold(train_state, _THRESHOLDS)

    def _sent(self, share: float) -> Trial:
        dataset, ticks = self._dataset, self._ticks
        words = all_words(dataset, self._values.stepped(share))[ticks]
        return Trial(words, dataset.labels[ticks], self._values, len(dataset.classes.names))
