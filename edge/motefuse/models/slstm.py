"""The sparse LSTM: a delta network in integers, which touches only the rows of weights whose input moved.

Each channel gives three inputs, from the `inputs` table. The cell has the paper's three gates. One matrix
holds a row for each input and hidden unit, and a column for each gate and class. `sums` is always that
matrix times the values last passed on, so it cannot drift, and thresholds of 0 give the dense network.
"""

import numpy as np
from numpy.typing import NDArray

from motefuse.arrays import Floats, Ints, Tables
from motefuse.jit import inlined, kernel
from motefuse.models.base import GatedModel, checked
from motefuse.models.softmax import EXP_ONE, softmax
from motefuse_node.rule.counts import COUNT_LIMIT
from motefuse_node.rule.word import FLAG_BITS, KNOWN

MAX_HIDDEN = 256
INPUTS = 3  # for each channel
INPUT_REACH = 512  # rows of `inputs` either side of a channel's centre; the last row is for unknown
GAIN_SHIFT = 16
VALUE_BITS = 7  # fractional bits of inputs and hidden values,
WEIGHT_BITS = 6  # of weights,
GATE_BITS = 8  # and of gates and cells
VALUE_LIMIT = 511
WEIGHT_LIMIT = 127
BIAS_LIMIT = 1 << 24  # with the most channels and units, a sum stays below 2^29
CELL_LIMIT = 4 << GATE_BITS
TABLE_REACH = 512  # entries either side of 0 in `sigmoid` and `tanh`
TABLE_BITS = 6  # fractional bits of a position in those, and in `exp`
SUM_SHIFT = VALUE_BITS + WEIGHT_BITS - TABLE_BITS

_INPUT_ROWS = 2 * INPUT_REACH + 2
_TABLE_SIZE = 2 * TABLE_REACH + 1
_PROBE_TICKS, _MAX_PROBED_CHANNELS, _MIN_SHARE = 8, 8, 0.1

# The first entry of a cluster's state says how much of the next step is needed if no input moves.
_FRESH = 0  # all of it
_SUMS_CHANGED = 1  # the sums changed, so the gates have to be looked up again
_CELLS_MOVING = 2  # the gates are unchanged, but the cells are still moving
_SETTLED = 3  # none


class SparseLstm(GatedModel):
    takes_values = True

    def __init__(self, tables: Tables, channels: int, classes: int) -> None:
        rows = len(checked(tables, "thresholds", (None,), 0, 2 * VALUE_LIMIT))
        self.hidden = rows - INPUTS * channels
        if not 0 < self.hidden <= MAX_HIDDEN:
            raise ValueError(f"an LSTM has from 1 to {MAX_HIDDEN} hidden units")
        columns, one = 3 * self.hidden + classes, 1 << GATE_BITS
        self._weights = checked(tables, "weights", (rows, columns), -WEIGHT_LIMIT, WEIGHT_LIMIT).astype(
            np.int8
        )
        self._centres = checked(tables, "centres", (channels,), -COUNT_LIMIT, COUNT_LIMIT)
        self._gains = checked(tables, "gains", (channels,), 0, 1 << 30)
        # The tables are joined into one array, because passing each argument to a compiled function costs
        # about as much as a whole step of a settled cluster.
        self._constants = np.concatenate(
            [
                checked(tables, "inputs", (_INPUT_ROWS, INPUTS), -VALUE_LIMIT, VALUE_LIMIT).ravel(),
                checked(tables, "sigmoid", (_TABLE_SIZE,), 0, one),
                checked(tables, "tanh", (_TABLE_SIZE,), -one, one),
                self._centres,
                self._gains,
                tables["thresholds"],
                checked(tables, "bias", (columns,), -BIAS_LIMIT, BIAS_LIMIT),
                checked(tables, "exp", (None,), 0, EXP_ONE),
            ]
        )
        if tables["exp"][0] == 0:
            raise ValueError("the table 'exp' must not start with 0")
        self._classes = classes
        self._state_size = 1 + channels + rows + columns + 4 * self.hidden
        self.weight_rows = rows
        self.rows_touched = self.steps_run = 0

    @classmethod
    def scale_thresholds(cls, tables: Tables, factor: float) -> Tables:
        scaled = np.minimum(tables["thresholds"] * factor, 2 * VALUE_LIMIT).astype(np.int32)
        return tables | {"thresholds": scaled}

    def new_state(self, clusters: int) -> Tables:
        return {"lstm": np.zeros((clusters, self._state_size), np.int32)}

    def infer(self, held: Ints, state: Tables) -> Ints:
        probabilities = np.empty((*held.shape[:2], self._classes), np.int32)
        work = self.step(held, state["lstm"], probabilities)
        self.steps_run += work >> 32
        self.rows_touched += work & 0xFFFFFFFF
        return probabilities

    def step(self, held: Ints, state: Ints, probabilities: Ints) -> int:
        """Run `infer` into the caller's array, and return `steps run << 32 | rows touched`."""
        return _advance(held, self._constants, self._weights, state, probabilities)

    def contributions(self, held: Ints, alarm_classes: list[int]) -> Floats:
        """What each channel's word would add to the probability if all the others were at their centres."""
        calm = self._centres << FLAG_BITS | KNOWN
        # Only the channels that are furthest out can matter, and there may be thousands.
        distance = np.abs((held >> FLAG_BITS) - self._centres) * self._gains.astype(float) * (held & KNOWN)
        suspects = np.argsort(-distance)[:_MAX_PROBED_CHANNELS]
        trials = np.tile(calm, (_PROBE_TICKS, len(suspects) + 1, 1))
        trials[:, np.arange(len(suspects)), suspects] = held[suspects]
        chance = self.infer(trials, self.new_state(len(suspects) + 1))[-1][:, alarm_classes].sum(axis=1)
        weights = np.zeros(len(held))
        weights[suspects] = (chance[:-1] - chance[-1]) * (held[suspects] & KNOWN)
        return np.where(weights >= _MIN_SHARE * weights.max(), weights, 0)


@kernel
def _advance(held: Ints, constants: Ints, weights: NDArray[np.int8], state: Ints, probabilities: Ints) -> int:
    ticks, clusters, channels = held.shape
    rows, columns = weights.shape
    first_hidden = INPUTS * channels
    hidden = rows - first_hidden
    inputs, rest = constants[: INPUTS * _INPUT_ROWS], constants[INPUTS * _INPUT_ROWS :]
    sigmoid, tanh, rest = rest[:_TABLE_SIZE], rest[_TABLE_SIZE : 2 * _TABLE_SIZE], rest[2 * _TABLE_SIZE :]
    centres, gains, rest = rest[:channels], rest[channels : 2 * channels], rest[2 * channels :]
    thresholds, bias, exp = rest[:rows], rest[rows : rows + columns], rest[rows + columns :]
    steps = touched = 0
    for cluster in range(clusters):
        own = state[cluster]
        words, rest = own[1 : 1 + channels], own[1 + channels :]
        passed, sums, rest = rest[:rows], rest[rows : rows + columns], rest[rows + columns :]
        cells, forget_gates, cell_inputs, values = (
            rest[:hidden],
            rest[hidden : 2 * hidden],
            rest[2 * hidden : 3 * hidden],
            rest[3 * hidden :],
        )
        for tick in range(ticks):
            before, known = touched, 0
            for channel in range(channels):
                known |= held[tick, cluster, channel] & KNOWN
            if not known:
                # After an outage of any length, the state is that of a head that has just started.
                own[:] = 0
            for channel in range(channels * known):
                word = held[tick, cluster, channel]
                if word == words[channel] and own[0] != _FRESH:
                    continue
                words[channel] = word
                place = _input_row(word, centres[channel], gains[channel])
                for row in range(INPUTS * channel, INPUTS * (channel + 1)):
                    value = inputs[INPUTS * (place - channel) + row]
                    if abs(value - passed[row]) > thresholds[row]:
                        _pass_on(value, row, passed, weights, sums)
                        touched += 1
            if known and (touched > before or own[0] != _SETTLED):
                if touched > before or own[0] != _CELLS_MOVING:
                    _compute_gates(sums, bias, sigmoid, tanh, forget_gates, cell_inputs)
                moved = _step_cells(forget_gates, cell_inputs, tanh, cells, values)
                hidden_rows = _pass_hidden(values, first_hidden, thresholds, passed, weights, sums)
                touched += hidden_rows
                own[0] = _SUMS_CHANGED if hidden_rows else _CELLS_MOVING if moved else _SETTLED
                steps += 1
            scores = probabilities[tick, cluster]
            for label in range(len(scores)):
                scores[label] = sums[3 * hidden + label] + bias[3 * hidden + label]
            softmax(scores, exp, SUM_SHIFT)
    return steps << 32 | touched & 0xFFFFFFFF


@inlined
def _input_row(word: int, centre: int, gain: int) -> int:
    if not word & KNOWN:
        return _INPUT_ROWS - 1
    return _within(((word >> FLAG_BITS) - centre) * gain >> GAIN_SHIFT, INPUT_REACH) + INPUT_REACH


@inlined
def _pass_on(value: int, row: int, passed: Ints, weights: NDArray[np.int8], sums: Ints) -> None:
    delta, line = np.int16(value - passed[row]), weights[row]
    passed[row] = value
    for column in range(len(sums)):
        sums[column] += np.int32(delta * line[column])


@inlined
def _compute_gates(
    sums: Ints, bias: Ints, sigmoid: Ints, tanh: Ints, forget_gates: Ints, cell_inputs: Ints
) -> None:
    hidden = len(forget_gates)
    for unit in range(hidden):
        forget_gates[unit] = _look_up(sigmoid, sums[unit] + bias[unit], SUM_SHIFT)
    input_sums, input_bias = sums[hidden:], bias[hidden:]
    candidate_sums, candidate_bias = sums[2 * hidden :], bias[2 * hidden :]
    for unit in range(hidden):
        input_gate = _look_up(sigmoid, input_sums[unit] + input_bias[unit], SUM_SHIFT)
        cell_inputs[unit] = input_gate * _look_up(
            tanh, candidate_sums[unit] + candidate_bias[unit], SUM_SHIFT
        )


@inlined
def _step_cells(forget_gates: Ints, cell_inputs: Ints, tanh: Ints, cells: Ints, values: Ints) -> bool:
    moved = np.int32(0)
    for unit in range(len(cells)):
        cell = _within(_rounded(forget_gates[unit] * cells[unit] + cell_inputs[unit], GATE_BITS), CELL_LIMIT)
        moved |= np.int32(cell - cells[unit])
        cells[unit] = cell
    for unit in range(len(cells)):
        values[unit] = _look_up(tanh, cells[unit], GATE_BITS - TABLE_BITS) >> (GATE_BITS - VALUE_BITS)
    return bool(moved != 0)


@inlined
def _pass_hidden(
    values: Ints, first: int, thresholds: Ints, passed: Ints, weights: NDArray[np.int8], sums: Ints
) -> int:
    """Pass on the hidden values that moved enough, and return how many did. Usually none has."""
    before, limits, beyond = passed[first:], thresholds[first:], 0
    for unit in range(len(values)):
        beyond += abs(np.int32(values[unit] - before[unit])) > limits[unit]
    for unit in range(len(values) if beyond else 0):
        if abs(values[unit] - before[unit]) > limits[unit]:
            _pass_on(values[unit], first + unit, passed, weights, sums)
    return beyond


@inlined
def _look_up(table: Ints, value: int, shift: int) -> int:
    return table[np.uint32(_within(_rounded(value, shift), TABLE_REACH) + TABLE_REACH)]  # type: ignore[no-any-return]


@inlined
def _rounded(value: int, shift: int) -> int:
    # numba widens to 64 bits unless told otherwise, which would halve the vectors.
    return np.int32(value + (1 << shift - 1)) >> np.int32(shift)  # type: ignore[return-value]


@inlined
def _within(value: int, bound: int) -> int:
    return max(-bound, min(bound, value))
