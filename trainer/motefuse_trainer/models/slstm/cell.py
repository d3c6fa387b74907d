"""The network in JAX. It rounds and gates as the head does, and lets gradients pass straight through both."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from motefuse.arrays import Floats
from motefuse.models import slstm

WINDOW_TICKS = 32  # gradients are truncated to this many ticks, but the state carries on

_LARGEST_WEIGHT = slstm.WEIGHT_LIMIT / 2**slstm.WEIGHT_BITS
_LARGEST_CELL = slstm.CELL_LIMIT / 2**slstm.GATE_BITS
_CHANGE_PENALTY = 0.02  # penalises changes in hidden values, each of which costs the head a row
_AVERAGING = 0.1  # the rate of the moving average of the weights, which is what gets deployed


class Weights(NamedTuple):
    matrix: jax.Array  # laid out as the head's
    bias: jax.Array


class Batch(NamedTuple):
    """Each array is `[windows, ticks, batch, ...]`."""

    inputs: jax.typing.ArrayLike
    running: jax.typing.ArrayLike  # 0 where no channel is known, which resets the state
    labels: jax.typing.ArrayLike
    counted: jax.typing.ArrayLike  # each tick's weight in the loss


class TrainState(NamedTuple):
    weights: Weights
    averaged: Weights
    optimiser: optax.OptState


State = tuple[jax.Array, jax.Array]  # the hidden values last passed on, and the cells

_OPTIMISER = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(b2=0.99))


def random_matrix(channels: int, hidden: int, classes: int, random: np.random.Generator) -> Floats:
    """Random weights for the gates, and none yet for the classes."""
    inputs = slstm.INPUTS * channels
    spreads = np.repeat([channels**-0.5, 0.3 * hidden**-0.5], [inputs, hidden])[:, None]
    matrix = (random.normal(size=(inputs + hidden, 3 * hidden + classes)) * spreads).clip(-1.9, 1.9)
    matrix[:, 3 * hidden :] = 0
    # A reading that goes missing should at first change nothing.
    matrix[slstm.INPUTS - 1 : inputs : slstm.INPUTS] = 0
    return np.asarray(matrix)


def new_train_state(matrix: Floats, bias: Floats) -> TrainState:
    weights = Weights(jax.device_put(matrix.astype(np.float32)), jax.device_put(bias.astype(np.float32)))
    return TrainState(weights, weights, _OPTIMISER.init(weights))


def _rounded(value: jax.Array, bits: int) -> jax.Array:
    error: jax.Array = jnp.round(value * (1 << bits)) / (1 << bits) - value
    return value + jax.lax.stop_gradient(error)


def _window(weights: Weights, state: State, batch: Batch, threshold: float) -> tuple[jax.Array, State]:
    inputs, hidden = jnp.shape(batch.inputs)[-1], state[0].shape[-1]
    matrix = _rounded(weights.matrix, slstm.WEIGHT_BITS)
    driven = jnp.matmul(batch.inputs, matrix[:inputs]) + weights.bias
    recurrent = matrix[inputs:, : 3 * hidden]

    def step(state: State, now: tuple[jax.Array, jax.Array]) -> tuple[State, tuple[jax.Array, jax.Array]]:
        (passed, cells), (drive, running) = state, now
        forget_gate, input_gate, candidate = jnp.split(drive + passed @ recurrent, 3, axis=-1)
        cells = jax.nn.sigmoid(forget_gate) * cells + jax.nn.sigmoid(input_gate) * jnp.tanh(candidate)
        cells = _rounded(jnp.clip(cells, -_LARGEST_CELL, _LARGEST_CELL), slstm.GATE_BITS) * running
        values = _rounded(jnp.tanh(cells), slstm.VALUE_BITS)
        held_back = jnp.where(jnp.abs(values - passed) > threshold, 0, passed - values)
        passed = values + jax.lax.stop_gradient(held_back) * running
        return (passed, cells), (passed, values)

    drives: tuple[jax.Array, jax.Array] = (driven[..., : 3 * hidden], jnp.expand_dims(batch.running, -1))
    outputs: tuple[jax.Array, jax.Array]
    state, outputs = jax.lax.scan(step, state, drives)
    passed, values = outputs
    scores = driven[..., 3 * hidden :] + passed @ matrix[inputs:, 3 * hidden :]
    losses = optax.softmax_cross_entropy_with_integer_labels(scores, batch.labels)
    return jnp.mean(losses * batch.counted) + _CHANGE_PENALTY * jnp.abs(
        jnp.diff(values, axis=0)
    ).mean(), state


@jax.jit
def learn(
    train_state: TrainState, state: State, batch: Batch, threshold: float, rate: float
) -> tuple[TrainState, State]:
    """Make one gradient update for each window of the batch."""

    def update(carried: tuple[TrainState, State], window: Batch) -> tuple[tuple[TrainState, State], None]:
        train_state, state = carried
        gradients, state = jax.grad(_window, has_aux=True)(train_state.weights, state, window, threshold)
        updates, optimiser = _OPTIMISER.update(gradients, train_state.optimiser)
        matrix, bias = jax.tree.map(
            lambda weight, change: weight - rate * change, train_state.weights, updates
        )
        weights = Weights(jnp.clip(matrix, -_LARGEST_WEIGHT, _LARGEST_WEIGHT), bias)
        return (
            TrainState(
                weights, optax.incremental_update(weights, train_state.averaged, _AVERAGING), optimiser
            ),
            state,
        ), None

    carried: tuple[TrainState, State] = jax.lax.scan(update, (train_state, state), batch)[0]
    return carried
