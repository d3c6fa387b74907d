"""The figures that both the terminal and the report show, as rows of text."""

from dataclasses import astuple

from motefuse.durations import duration
from motefuse_trainer.evaluation import Evaluation
from motefuse_trainer.replay.metrics import Score
from motefuse_trainer.replay.simple_threshold import SimpleScore

Rows = list[tuple[str, ...]]


def score_rows(score: Score, simple: SimpleScore | None) -> Rows:
    delay = (
        "" if score.mean_delay_seconds is None else f", after {duration(score.mean_delay_seconds)} on average"
    )
    return [
        ("Events caught", f"{score.caught} of {score.events}{delay}"),
        (
            "False alarms",
            f"{score.false_alarms} in {duration(score.days * 86_400)}, and wrongly in alarm for "
            f"{score.quiet_time_alarmed:.1%} of normal time",
        ),
        ("MCC by row", f"{score.mcc:.3f} (1 is perfect, and 0 is no better than chance)"),
        ("F1 by row", f"{score.f1:.3f} (precision {score.precision:.3f}, recall {score.recall:.3f})"),
        *([("One threshold", str(simple))] if simple else []),
    ]


def alarm_rows(score: Score) -> Rows:
    """What takes the place of the scores for a log with no labels."""
    return [
        ("Alarms a day", f"{score.false_alarms_per_day:.3g}"),
        ("Time in alarm", f"{score.quiet_time_alarmed:.1%}"),
    ]


def running_rows(evaluation: Evaluation) -> Rows:
    """How the network runs, whatever the labels say."""
    saved = f"{evaluation.fewer_messages:.1f} times fewer than the {evaluation.readings:,} readings"
    return [
        ("Time unknown", f"{evaluation.unknown_share:.1%}"),
        ("Messages", f"{evaluation.messages:,}, {saved}"),
        *airtime_rows(evaluation),
        dead_node_row(evaluation),
        ("Episodes", f"alarms up to {duration(evaluation.episode_gap_seconds)} apart count as one"),
    ]


def dead_node_row(evaluation: Evaluation) -> tuple[str, str]:
    return "Dead node", f"noticed within {duration(evaluation.dead_node_seconds)}"


def airtime_rows(evaluation: Evaluation) -> Rows:
    """Those of the busiest LoRaWAN node, if there is one."""
    if evaluation.airtime_node is None:
        return []
    return [
        (
            "Airtime",
            f"{evaluation.airtime_seconds_a_day:.1f} s a day from node {evaluation.airtime_node}, of a "
            f"budget of {evaluation.airtime_budget_seconds_a_day:g} s; sending every reading would take "
            f"{evaluation.every_reading_airtime_seconds_a_day:,.0f} s",
        ),
        ("Downlinks", f"{evaluation.downlinks_a_day:.1f} a day to that node"),
    ]


def evaluation_tables(evaluation: Evaluation) -> dict[str, Rows]:
    """The tables that only some models have, by caption. The first row of each is its heading."""
    tables: dict[str, Rows] = {}
    if confusion := evaluation.confusion:
        tables["Confusion matrix, with the true label down the side and the predicted class across"] = [
            ("", *confusion),
            *((name, *map(str, row.values())) for name, row in confusion.items()),
        ]
    if evaluation.gating:
        forms = ("g", "g", ".3f", ".1f", ".1%", ".1%")
        tables["With other send thresholds, given as multiples of the bundle's own"] = [
            ("node steps", "head threshold", "F1", "times fewer messages", "rows skipped", "steps skipped"),
            *(tuple(map(format, astuple(gating), forms)) for gating in evaluation.gating),
        ]
    return tables
