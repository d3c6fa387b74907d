"""What every model offers the engine."""

from abc import ABC, abstractmethod
from typing import ClassVar

from motefuse.arrays import Floats, Ints, Tables


class Model(ABC):
    """Maps held words to integer class probabilities. It is built from a bundle's tables alone."""

    takes_values: ClassVar[bool]  # otherwise bits

    @abstractmethod
    def __init__(self, tables: Tables, channels: int, classes: int) -> None:
        """Raises ValueError unless the tables are safe to run: kernels check no bounds."""

    def new_state(self, clusters: int) -> Tables:
        """Named arrays whose first axis is the cluster."""
        return {}

    @abstractmethod
    def infer(self, held: Ints, state: Tables) -> Ints:
        """From `[ticks, clusters, channels]` to `[ticks, clusters, classes]`, advancing `state`."""

    @abstractmethod
    def contributions(self, held: Ints, alarm_classes: list[int]) -> Floats:
        """How far each of one cluster's words pushes towards an alarm."""


def checked(tables: Tables, name: str, shape: tuple[int | None, ...], low: int, high: int) -> Ints:
    """A table with that shape, where None is any length, and with entries from `low` to `high`."""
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
