"""What a score means, in the sentences that the terminal, the JSON and the report all show."""

from motefuse.durations import duration
from motefuse_trainer.replay.metrics import Score
from motefuse_trainer.replay.simple_threshold import SimpleScore

TRAINING_LOG = (
    "The bundle was trained on this log, or on some of the same dates, so these figures flatter it. "
    "For a fair score, evaluate it on a later log."
)
# Shares of normal time in alarm, and of all time unknown.
_STUCK_ON, _OFTEN_ON, _OFTEN_UNKNOWN = 0.5, 0.1, 0.2
_CHANCE_MCC = 0.1
_CLEAR_LEAD = 0.05  # in MCC


def fault(score: Score) -> str:
    """Complete "it ..." with what makes a bundle useless. It is empty if nothing does."""
    if score.quiet_time_alarmed >= _STUCK_ON:
        return f"is in alarm for {score.quiet_time_alarmed:.0%} of normal time, so its alarms mean nothing"
    if score.events and not score.recall and not score.false_alarms:
        return "is never in alarm, so it catches no event"
    if score.events and not score.caught:
        return "catches no event"
    return ""


def score_warnings(score: Score, where: str, simple: SimpleScore | None = None) -> list[str]:
    """Warnings about a score, the worst first. `where` starts each, as in "On its own log"."""
    warnings = []
    if score.quiet_time_alarmed >= _STUCK_ON:
        warnings.append(
            f"{where}, the bundle {fault(score)}. See which channels cause its alarms, check their hard "
            "limits, and train again with a log that has the usual levels, or without those channels."
        )
    elif fault(score):
        warnings.append(
            f"{where}, the bundle {fault(score)}. Check that the labels line up with the readings, and that "
            "some sensor responds to the events. Then train with more events, or with a looser goal."
        )
    elif score.quiet_time_alarmed >= _OFTEN_ON:
        warnings.append(
            f"{where}, the bundle is in alarm for {score.quiet_time_alarmed:.0%} of normal time. Look for "
            "events that have no label, or train with --false-alarms."
        )
    elif score.events and score.precision < 1 and score.mcc < _CHANCE_MCC:
        warnings.append(
            f"{where}, the bundle's alarms match the events little better than chance, with an MCC of "
            f"{score.mcc:.2f}. Check the labels, and train with more events."
        )
    if score.unknown_share >= _OFTEN_UNKNOWN:
        warnings.append(
            f"{where}, the decision is unknown for {score.unknown_share:.0%} of the time. Look for channels "
            "that are missing or stuck."
        )
    if simple and not simple.hindsight and simple.mcc > max(score.mcc, 0) + _CLEAR_LEAD:
        warnings.append(
            f"{where}, one threshold ({simple.rule}) scores an MCC of {simple.mcc:.2f}, and the bundle only "
            f"{score.mcc:.2f}. Consider a hard limit in the site file."
        )
    return warnings


def outcome(score: Score) -> str:
    """Complete "it ..." with what an operator would have seen."""
    alarms = f"{counted(score.false_alarms, 'false alarm')} in {duration(score.days * 86_400)}"
    if not score.events:
        return f"had no event to catch, and raised {alarms}"
    delay = f" after {duration(score.mean_delay_seconds)} on average" if score.mean_delay_seconds else ""
    return f"caught {score.caught} of {counted(score.events, 'event')}{delay}, with {alarms}"


def verdict(score: Score, labelled: bool) -> str:
    if fault(score):
        return f"Do not rely on this bundle: on this data it {fault(score)}."
    if labelled:
        return f"On this data the bundle {outcome(score)}."
    alarms = f"{counted(score.false_alarms, 'alarm')} in {duration(score.days * 86_400)}"
    return f"On this data the bundle raised {alarms}; with no labels, only you can tell which were real."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
