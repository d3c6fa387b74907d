"""From trained weights to the head's integer tables."""

import numpy as np
from scipy.special import expit

from motefuse.arrays import Floats, Ints, Tables
from motefuse.models import slstm
from motefuse_node.rule.word import FLAG_BITS, KNOWN
from motefuse_trainer.models.value_features import ValueFeatures, exp_table

_ROWS_A_UNIT = 32


def _input_table() -> Ints:
    """Return the three inputs for each feature value: its arcsinh, the size of that, and an unknown flag."""
    squashed = np.arcsinh((np.arange(-slstm.INPUT_REACH, slstm.INPUT_REACH + 1) + 0.5) / _ROWS_A_UNIT)
    rows = np.vstack([np.stack([squashed, np.abs(squashed), 0 * squashed], axis=1), [0, 0, 1]])
    return _fixed(rows, slstm.VALUE_BITS)


def _gains(values: ValueFeatures) -> Ints:
    return _fixed(np.maximum(_ROWS_A_UNIT / values.units, 0.5**slstm.GAIN_SHIFT), slstm.GAIN_SHIFT)


def _fixed(numbers: Floats, bits: int) -> Ints:
    return np.round(numbers * (1 << bits)).astype(np.int32)


def float_inputs(words: Ints, values: ValueFeatures) -> np.ndarray:
    """Convert words `[..., channels]` to the inputs that the head uses, `[..., channels * INPUTS]`."""
    places = ((words >> FLAG_BITS) - values.centres) * _gains(values).astype(np.int64) >> slstm.GAIN_SHIFT
    rows = np.where(words & KNOWN, places.clip(-slstm.INPUT_REACH, slstm.INPUT_REACH) + slstm.INPUT_REACH, -1)
    table = _INPUTS.astype(np.float32) / np.float32(1 << slstm.VALUE_BITS)
    return np.asarray(table.take(rows, axis=0).reshape(*words.shape[:-1], -1))


def quantised(matrix: Floats, bias: Floats, values: ValueFeatures, threshold: int) -> Tables:
    """The nodes have already gated the inputs, so `threshold` is for the hidden values alone."""
    positions = np.arange(-slstm.TABLE_REACH, slstm.TABLE_REACH + 1) / 2**slstm.TABLE_BITS
    return {
        "centres": values.centres,
        "gains": _gains(values),
        "inputs": _INPUTS,
        "thresholds": np.where(
            np.arange(len(matrix)) < slstm.INPUTS * len(values.rules), 0, threshold
        ).astype(np.int32),
        "weights": _fixed(matrix, slstm.WEIGHT_BITS),
        "bias": _fixed(bias, slstm.VALUE_BITS + slstm.WEIGHT_BITS),
        "sigmoid": _fixed(expit(positions), slstm.GATE_BITS),
        "tanh": _fixed(np.tanh(positions), slstm.GATE_BITS),
        "exp": exp_table(slstm.TABLE_BITS),
    }


_INPUTS = _input_table()
