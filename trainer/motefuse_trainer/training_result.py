"""The result of training: the bundle, its held-out score, and how uncertain that is."""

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

_FEW_EVENTS = 10


@dataclass(frozen=True)
class Contender:
    """A model's variant at its own operating point, scored on the validation blocks."""

    model: str
    family: str
    score: Score


@dataclass(frozen=True, eq=False)
class Training:
    bundle: Bundle
    family: str
    logs: Sequence[Log] = ()
    contenders: Sequence[Contender] = ()  # the chosen one, then the others by MCC
    held_out: Score | None = None  # on data used neither to fit nor to choose; None below two events
    mcc_error: float = 0.0  # its standard error
    episodes: pl.DataFrame | None = None  # with no labels, the log's most unusual spans

    def write_report(self, path: str | PathLike[str]) -> None:
        """Write the report as one self-contained HTML page.

        Args:
            path: The file to write.

        Example:
            >>> import motefuse_trainer as motefuse
            >>> from motefuse_trainer.research import simulate
            >>> training = motefuse.train(simulate("water", rows=3000), "event", model="logistic")
            >>> training.write_report("site.html")
        """
        from motefuse_trainer.report.page import write_report

        if not self.logs:
            raise MotefuseError("A report needs a log. Give one to `evaluate --report`.")
        write_report(
            Path(path), self.bundle, [LabelledLog.of(log, self.bundle.network) for log in self.logs], self
        )

    @property
    def reason(self) -> str:
        """Explains the choice if another candidate has a higher MCC, and is otherwise empty."""
        if all(other.score.mcc <= self.contenders[0].score.mcc for other in self.contenders):
            return ""
        return (
            "A higher MCC replaces the default only if it meets the goal and its lead holds throughout the "
            "log, not just in a few stretches. Use --model or --fusion to choose yourself."
        )

    @property
    def caution(self) -> str:
        """A sentence that says how uncertain the held-out figures are."""
        if self.held_out is None:
            return "There is no held-out score: that takes a log with at least two labelled events."
        caught, events = self.held_out.caught, self.held_out.events
        # Clopper and Pearson's interval.
        low = betaincinv(caught, events - caught + 1, 0.025) if caught else 0
        high = betaincinv(caught + 1, events - caught, 0.975) if caught < events else 1
        interval = f"With 95% confidence, {low:.0%} to {high:.0%} of events like these are caught"
        if events < _FEW_EVENTS:
            # The standard error of MCC is itself too uncertain to quote.
            return f"Only {events} event(s) could be held out, so these figures are rough. {interval}."
        return f"{interval}, and MCC is good to about ±{max(0.01, 2 * self.mcc_error):.2f}."
