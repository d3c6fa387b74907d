"""What a person can say of an alarm, or of a span of time."""

from typing import Literal

Review = Literal["real", "false", "missed", "quiet", "unsure"]
