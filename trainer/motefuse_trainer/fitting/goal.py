"""The user's goal for training: a false-alarm rate or a miss cost, and a message budget."""

import re
from dataclasses import dataclass

from motefuse.errors import MotefuseError
from motefuse.models.training_options import TrainingOptions

_DAYS = {"minute": 1 / 1440, "hour": 1 / 24, "day": 1, "week": 7, "month": 30, "year": 365}


@dataclass(frozen=True)
class Goal:
    """With neither a rate nor a cost, the goal is the best Matthews correlation (MCC)."""

    false_alarms_per_day: float | None = None
    miss_cost: float | None = None  # of a missed row, where a falsely alarmed row costs 1
    messages_per_day: float | None = None  # from each node

    def __post_init__(self) -> None:
        if self.false_alarms_per_day is not None and self.miss_cost is not None:
            raise MotefuseError("Give a false-alarm rate or a miss cost, not both: each sets the threshold.")
        if self.miss_cost is not None and not 1e-6 <= self.miss_cost <= 1e6:
            raise MotefuseError(
                f"The miss cost must be from a millionth to a million, not {self.miss_cost:g}."
            )

    @classmethod
    def of(cls, options: TrainingOptions) -> "Goal":
        return cls(parse_rate(options.false_alarms), options.miss_cost, parse_rate(options.messages))


def parse_rate(text: str | None) -> float | None:
    """Convert a rate such as `1/week` to a number per day."""
    if text is None:
        return None
    match = re.fullmatch(r"(\d*\.?\d+)\s*(?:/|per|an?)\s*([a-z]+?)s?", text.strip().lower())
    units = [unit for unit in _DAYS if match and unit.startswith(match[2])]
    if not match or len(units) != 1 or float(match[1]) == 0:
        raise MotefuseError(
            f"{text!r} is not a rate. Write a number above 0 and one of {', '.join(_DAYS)}, as in 1/week."
        )
    return float(match[1]) / _DAYS[units[0]]
