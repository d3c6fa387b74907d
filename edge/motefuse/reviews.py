"""The labels that an operator can give to an alarm, or to a span of time."""

from typing import Literal

Review = Literal["real", "false", "missed", "quiet", "unsure"]
