"""The interface that every model implements, and through which it describes itself."""

from abc import ABC, abstractmethod
from typing import ClassVar

from motefuse.arrays import Flags, Floats, Ints, Tables


class Model(ABC):
    """Maps the words that the head holds to integer class probabilities, using only a bundle's tables."""

    takes_values: ClassVar[bool]  # whether nodes send it values; otherwise they send bits
    separates_classes: ClassVar[bool] = True  # False if it tells only events from normal time
    gives_probability: ClassVar[bool] = True  # False if it only ever answers 0 or CERTAIN
    adds_channels: ClassVar[bool] = False  # True if each channel has a term of its own, which can be left out
    # True if a word's contribution depends on no other word. `contributions` then takes many ticks at once.
    weighs_words_alone: ClassVar[bool] = False
    is_trained: ClassVar[bool] = True  # False if it was not fitted to any data
    has_kernel: ClassVar[bool] = True  # False if only onnxruntime can run it

    @abstractmethod
    def __init__(self, tables: Tables, channels: int, classes: int) -> None:
        """Raise ValueError unless the tables are safe to run, because kernels do not check array bounds."""

    def new_state(self, clusters: int) -> Tables:
        """Return the initial state, as named arrays whose first axis is the cluster."""
        return {}

    @abstractmethod
    def infer(self, held: Ints, state: Tables) -> Ints:
        """Map words `[ticks, clusters, channels]` to `[ticks, clusters, classes]`, and update `state`."""

    @abstractmethod
    def contributions(self, held: Ints, alarm_classes: list[int]) -> Floats:
        """Return how strongly each of one cluster's words pushes towards an alarm."""

    def undecidable(self, held: Ints) -> Flags | None:
        """Return the alarm classes that the known channels cannot tell from a quiet one, or None for none.

        The result is `[ticks, clusters, classes]`. Such a class raises no alarm, and prevents a `clear`.
        """
        return None

    @classmethod
    def alarm_condition(cls, tables: Tables) -> str:
        """Complete the phrase "alarm on ...". Only a model that gives no probability is asked."""
        return "the model's decision"

    @classmethod
    def sum_needed(cls, tables: Tables, probability: int) -> str:
        """Say what the inputs must add up to for this probability, if the model is a sum."""
        return ""

    @classmethod
    def bit_weights(cls, tables: Tables, channel: int) -> tuple[int, int] | None:
        """Return what a channel's 0 and 1 add to the sum, if the model is a sum of bits."""
        return None

    @classmethod
    def class_intervals(cls, tables: Tables, channel: int) -> dict[int, list[tuple[float, float]]]:
        """Return each class's intervals on one channel, in counts, if the model is made of intervals."""
        return {}


class GatedModel(Model):
    """A model that saves work by ignoring changes below a threshold, and counts the work that it does."""

    weight_rows: int  # the rows of weights that it would use in every tick if it skipped nothing
    rows_touched: int
    steps_run: int

    @classmethod
    @abstractmethod
    def scale_thresholds(cls, tables: Tables, factor: float) -> Tables:
        """Return the tables with the thresholds multiplied by `factor`."""


def checked(tables: Tables, name: str, shape: tuple[int | None, ...], low: int, high: int) -> Ints:
    """Return a table after checking its range and its shape, in which None allows any length."""
    if name not in tables:
        raise ValueError(f"the table {name!r} is missing")
    table = tables[name]
    if (
        table.size == 0
        or table.ndim != len(shape)
        or any(want not in (None, have) for want, have in zip(shape, table.shape, strict=True))
    ):
        raise ValueError(f"the table {name!r} has the wrong shape")
    if table.min() < low or table.max() > high:
        raise ValueError(f"the table {name!r} must hold numbers from {low} to {high}")
    return table
