"""The result of training: the bundle, its held-out score, and how uncertain that is."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import polars as pl
from scipy.special import betaincinv

from motefuse.bundle import Bundle
from motefuse.errors import MotefuseError
from motefuse_trainer.evaluation import Evaluation, LabelledLog, airtime_warnings
from motefuse_trainer.fitting.goal import Goal
from motefuse_trainer.logs.log import Log
from motefuse_trainer.replay.metrics import Score
from motefuse_trainer.replay.simple_threshold import SimpleScore
from motefuse_trainer.replay.verdicts import fault, outcome, score_warnings
from motefuse_trainer.report.traces import Decided
from motefuse_trainer.selection.held_out import HeldOut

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
    held_out: HeldOut | None = None  # on blocks that it was not fitted to; None below two events
    mcc_error: float = 0.0  # its standard error
    episodes: pl.DataFrame | None = None  # with no labels, the log's most unusual spans
    simple_threshold: SimpleScore | None = None  # on the same blocks as `held_out`
    in_sample: Evaluation | None = None  # the bundle itself on its own logs; None if there were none
    goal: Goal = field(default_factory=Goal)
    notes: Sequence[str] = ()  # what `on_note` was told
    _decided: Sequence[Decided] = field(default=(), repr=False)  # the replays behind `in_sample`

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

        if self.in_sample is None:
            raise MotefuseError("A report needs a log. Give one to `evaluate --report`.")
        labelled = [LabelledLog.of(log, self.bundle.network) for log in self.logs]
        write_report(Path(path), self.bundle, labelled, self._decided, self.in_sample, self.notes, self)

    @property
    def airtime_seconds_a_day(self) -> float | None:
        """That of the busiest LoRaWAN node on the training logs. It is None with no such node, or no log."""
        return self.in_sample.airtime_seconds_a_day if self.in_sample else None

    @property
    def verdict(self) -> str:
        """One sentence that says what to do with the bundle."""
        own, held_out = self.in_sample, self.held_out
        if own is None:
            return "This bundle was made from the site's intervals alone, so evaluate it on a log before use."
        if fault(own):
            return f"Do not deploy this bundle: on its own log it {fault(own)}."
        if held_out and fault(held_out):
            return f"Do not rely on this bundle yet: on held-out time it {fault(held_out)}."
        if self.episodes is not None:
            return own.verdict
        seen = f"on held-out time it {outcome(held_out)}" if held_out else f"on its own log it {outcome(own)}"
        if self._missed_goals:
            return f"This bundle misses the goal that you set: {seen}."
        if self.warnings:
            return f"Read the warnings before you deploy this bundle: {seen}."
        if held_out is None:
            return f"Evaluate this bundle on a later log before you rely on it: {seen}."
        return f"This bundle is ready for a trial: {seen}."

    @property
    def warnings(self) -> tuple[str, ...]:
        """What is wrong with the bundle, the worst first, each with what to try."""
        if self.in_sample is None:
            return ()
        own = score_warnings(self.in_sample, "On its own log")
        own += airtime_warnings(self.in_sample, "On its own log")
        if fault(self.in_sample):
            return (*own, *self._missed_goals)
        warnings = [*self._missed_goals, *own]
        if self.held_out:
            warnings += score_warnings(self.held_out, "On held-out time", self.simple_threshold)
        return tuple(warnings)

    @property
    def _missed_goals(self) -> list[str]:
        own, missed = self.in_sample, []
        # With no labels, an alarm on the log may well be a real event.
        scores = {"On its own log": own if self.episodes is None else None, "On held-out time": self.held_out}
        for where, score in scores.items():
            if score and (rate := self.goal.false_alarms_per_day) and score.false_alarms_per_day > rate:
                missed.append(
                    f"{where}, the bundle raises {7 * score.false_alarms_per_day:.3g} false alarms a week, "
                    f"and you asked for at most {7 * rate:.3g}. Label any that were real events, or train on "
                    "a longer log."
                )
        if own and (most := self.goal.messages_per_day) and round(own.busiest_node_messages_per_day) > most:
            missed.append(
                f"On its own log, the busiest node sends {own.busiest_node_messages_per_day:.0f} messages a "
                f"day, and you asked for at most {most:.3g}. Lengthen the heartbeat, or allow more."
            )
        return missed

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
        """Sentences that say how uncertain the held-out figures are."""
        if self.held_out is None:
            return "There is no held-out score: that takes a log with at least two labelled events."
        caught, events = self.held_out.caught, self.held_out.events
        # Clopper and Pearson's interval.
        low = betaincinv(caught, events - caught + 1, 0.025) if caught else 0
        high = betaincinv(caught + 1, events - caught, 0.975) if caught < events else 1
        interval = f"With 95% confidence, {low:.0%} to {high:.0%} of events like these are caught"
        least, most = f"{self.held_out.mcc_low:.2f}", f"{self.held_out.mcc_high:.2f}"
        likely = (
            f"On later data like this, expect an MCC from {least} to {most}; about one log in three falls "
            "outside such a range."
            if least != most
            else f"The held-out MCC is {most} throughout, so it cannot show how much later data will differ."
        )
        if events < _FEW_EVENTS:
            return (
                f"Only {events} event(s) could be held out, so these figures are rough. {interval}. {likely}"
            )
        return f"{interval}. {likely}"
