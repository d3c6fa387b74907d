"""The options of training, declared once for the Python API, the `train` command and a bundle's origin.

They are in this package because the command builds its flags from them without importing the trainer.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from motefuse.models import MODELS

AUTO = "auto"


def _option(default: Any, flag: str, help_text: str, **settings: Any) -> Any:
    """Declare an option. `settings` may give its `metavar`, `type`, `choices`, `range` or `multiple`."""
    return field(default=default, metadata={"flag": flag, "help": help_text, **settings})


@dataclass(frozen=True)
class TrainingOptions:
    """Bundles store these by their field names, so that `retrain` can use them again."""

    model: str = _option(
        AUTO,
        "--model",
        "The model to fit. With auto it is evidence, unless the site has classes to tell apart.",
        choices=(AUTO, *(name for name, entry in MODELS.items() if entry.trainable)),
    )
    false_alarms: str | None = _option(
        None, "--false-alarms", "The highest rate of false alarms to allow, as in 1/week.", metavar="RATE"
    )
    miss_cost: float | None = _option(
        None, "--miss-cost", "A missed row costs as much as N falsely alarmed rows.", metavar="N", type=float
    )
    messages: str | None = _option(
        None, "--messages", "The most messages that each node may send, as in 50/day.", metavar="RATE"
    )
    alarms: Sequence[str] = _option(
        (), "--alarm", "A class that raises an alarm. Repeat for more.", metavar="CLASS", multiple=True
    )
    fusion: str = _option(
        AUTO,
        "--fusion",
        "How vote combines the bits: and, or, xor, 3, 60%, k-of-l, fraction, band, weights or table.",
        metavar="RULE",
    )
    hidden: int = _option(32, "--hidden", "The number of hidden units in slstm.")
    horizon_ticks: int = _option(
        0, "--horizon", "Predict the label this many ticks ahead.", metavar="TICKS", range=(0, None)
    )
    seed: int = _option(0, "--seed", "The same logs and seed give the same bundle.", range=(0, 2**31 - 1))
