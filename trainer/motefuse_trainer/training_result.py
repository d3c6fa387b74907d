"""What training gives back, and how far to trust it."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import polars as pl
from scipy.special import betaincinv

from motefuse.bundle import Bundle
from motefuse.errors import MotefuseError
from motefuse_trainer.evaluation import LabelledLog
from motefuse_trainer.logs.log import Log
from motefuse_trainer.replay.metrics import Score
from motefuse_trainer.selection.select import FEW_EVENTS


@dataclass(frozen=True)
class Contender:
    """A family at its best operating point, on the blocks that chose among them."""

    model: str
    family: str
    score: Score


@dataclass(frozen=True, eq=False)
class Training:
    bundle: Bundle
    family: str
    logs: Sequence[Log] = ()
    contenders: Sequence[Contender] = ()  # the chosen one, then the others by F1
    held_out: Score | None = None  # on data used neither to fit nor to choose; it takes two events
    f1_error: float = 0.0  # its standard error
    episodes: pl.DataFrame | None = None  # with no labels, the log's most unusual spans

    def write_report(self, path: str | PathLike[str]) -> None:
        """One self-contained HTML page."""
        from motefuse_trainer.report.page import write_report

        if not self.logs:
            raise MotefuseError("A report needs a log. Give one to `evaluate --report`.")
        write_report(
            Path(path), self.bundle, [LabelledLog.of(log, self.bundle.network) for log in self.logs], self
        )

    @property
    def reason(self) -> str:
        """Why the chosen candidate was, if another has a higher F1."""
        if all(other.score.f1 <= self.contenders[0].score.f1 for other in self.contenders):
            return ""
        return (
            "A higher F1 wins only if it meets the goal and its lead is steady through the log, not owed "
            "to a few "
            "stretches. Otherwise the choice goes to the network that rests on every channel, survives "
            "losing "
            "one, or is quieter. --model overrides it."
        )

    @property
    def caution(self) -> str:
        """How uncertain the held-out figures are."""
        if self.held_out is None:
            return "There is no held-out score: that takes a log with at least two labelled events."
        caught, events = self.held_out.caught, self.held_out.events
        # Clopper and Pearson's interval.
        low = betaincinv(caught, events - caught + 1, 0.025) if caught else 0
        high = betaincinv(caught + 1, events - caught, 0.975) if caught < events else 1
        # With few events the error is itself too rough to quote.
        spread = f", and F1 is good to about ±{max(0.01, 2 * self.f1_error):.2f}" * (events >= FEW_EVENTS)
        start = f"Only {events} event(s) could be held out, so these figures are rough. " * (
            events < FEW_EVENTS
        )
        return f"{start}With 95% confidence, {low:.0%} to {high:.0%} of events like these are caught{spread}."
