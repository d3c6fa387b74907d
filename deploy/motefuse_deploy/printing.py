"""Printing for the commands. Results go to standard output, and progress to standard error."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from motefuse_deploy.rehearsal import Rehearsal
    from motefuse_deploy.rehearsal.losses import Losses, Outcomes
    from motefuse_trainer.evaluation import Evaluation

_MOST_INCIDENTS = 10


def say(text: str) -> None:
    """Print a progress message on standard error."""
    click.echo("\n".join(map(printable, text.split("\n"))), err=True)


@contextmanager
def showing_progress() -> Iterator[Callable[[str], None]]:
    """Give a callback for lines of progress. A terminal gets one bar, and anything else gets the lines."""
    from motefuse_trainer.progress import Step

    if not sys.stderr.isatty():
        yield say
        return
    percent, latest = 0, ""
    bar = click.progressbar(
        range(100),
        file=sys.stderr,
        width=20,
        show_eta=False,
        item_show_func=lambda _: latest,
        update_min_steps=0,
    )
    with ExitStack() as stack:

        def show(line: str) -> None:
            nonlocal percent, latest
            # The bar starts with the first line, so that the notes about the logs come before it.
            if not latest:
                stack.enter_context(bar)
            before, latest = percent, line.strip()
            if isinstance(line, Step):
                percent = round(100 * line.done)
            bar.update(percent - before)

        yield show
        if latest:
            show(Step("Done", 1))


def print_verdict(verdict: str, warnings: Sequence[str]) -> None:
    for sentence in (verdict, *(f"Warning: {warning}" for warning in warnings)):
        click.echo(printable(sentence))
    click.echo()


def print_json(result: object) -> None:
    import msgspec

    click.echo(msgspec.json.format(msgspec.json.encode(result)).decode())


def print_rows(rows: Iterable[Sequence[object]]) -> None:
    """Print a table with aligned columns."""
    cells = [[printable("" if cell is None else str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def print_evaluation(evaluation: "Evaluation") -> None:
    from motefuse.durations import duration
    from motefuse_trainer.figures import evaluation_tables, running_rows, score_rows

    print_verdict(evaluation.verdict, evaluation.warnings)
    print_rows([*score_rows(evaluation, evaluation.simple_threshold), *running_rows(evaluation)])
    if errors := [one for one in evaluation.incidents if one.kind != "caught"]:
        click.echo("\nMisses and false alarms:")
        print_rows(
            (
                one.start,
                one.kind,
                duration(one.seconds),
                ", ".join(one.cause),
                "already in alarm" if one.already_on else "",
            )
            for one in errors[:_MOST_INCIDENTS]
        )
        if errors[_MOST_INCIDENTS:]:
            click.echo(f"There are {len(errors):,} in all, which --json and --report list.")
    for caption, rows in evaluation_tables(evaluation).items():
        click.echo(f"\n{caption}:")
        print_rows(rows)


def print_rehearsal(rehearsal: "Rehearsal") -> None:
    rows = [("Ticks", f"{rehearsal.ticks:,} in {rehearsal.seconds:.1f} s")]
    if rehearsal.losses:
        rows += _loss_rows(rehearsal.losses)
    else:
        messages = f"{rehearsal.messages:,} messages, where `predict` has {rehearsal.expected_messages:,}"
        rows += [
            ("Mismatches", f"{rehearsal.mismatches:,} between the live network and `predict`"),
            ("At the head" if rehearsal.busiest_node else "At the broker", messages),
        ]
    if node := rehearsal.busiest_node:
        airtime = (
            f"{rehearsal.airtime_seconds_a_day:,.1f} s a day for the busiest node, {node}, where sending "
            f"every reading would take {rehearsal.every_reading_airtime_seconds_a_day:,.1f} s"
        )
        rows += [("Airtime", airtime), ("Downlinks", f"{rehearsal.downlinks_a_day:,.1f} a day to that node")]
    print_rows(rows)


def _loss_rows(losses: "Losses") -> list[tuple[str, str]]:
    from motefuse.durations import duration

    def outcome_rows(name: str, whole: str, one: "Outcomes") -> list[tuple[str, str]]:
        mean, worst = duration(one.mean_delay_seconds), duration(one.worst_delay_seconds)
        return [
            (name, f"{whole}: {one.in_time:,} in time, {one.late:,} late and {one.missed:,} missed"),
            ("  Added delay", f"{mean} on average, and {worst} at worst"),
        ]

    rows = outcome_rows("Alarms", f"{losses.alarms.on_perfect_link:,} on a perfect link", losses.alarms)
    if events := losses.events:
        caught = f"{events.on_perfect_link:,} of {losses.labelled_events:,} caught on a perfect link"
        rows += outcome_rows("Labelled events", caught, events)
    unknown, perfect = duration(losses.unknown_seconds), duration(losses.perfect_unknown_seconds)
    return [
        *rows,
        ("Extra alarms", f"{losses.extra_alarms:,}"),
        ("Unknown", f"for {unknown}, and for {perfect} on a perfect link"),
    ]


def require_agreement(rehearsal: "Rehearsal") -> None:
    """Fail the command if the live network did not match `predict`."""
    if cell := rehearsal.first_misread:
        in_log, at_head = ("a failed read" if one is None else one for one in (cell.in_log, cell.at_head))
        raise click.ClickException(
            f"At tick {cell.tick}, {cell.text!r} in {cell.channel!r} is {in_log} in the log, but {at_head} "
            "as a message to the head. Have the sensor send plain numbers, or send its log with `feed LOG`."
        )
    if rehearsal.violations:
        raise click.ClickException(f"{' '.join(rehearsal.violations[:_MOST_INCIDENTS])} Do not deploy it.")
    if rehearsal.losses and not rehearsal.agrees:
        raise click.ClickException(
            f"With this loss, the alarm that a perfect link has at tick {rehearsal.losses.first_missed_tick} "
            "was never raised."
        )
    if not rehearsal.agrees:
        place = (
            f"first at tick {rehearsal.first_mismatch_tick}"
            if rehearsal.mismatches
            else "in the number of messages"
        )
        raise click.ClickException(f"The live network differs from `predict`, {place}. Do not deploy it.")


def printable(text: str) -> str:
    """Replace control characters with spaces, so that a user's text cannot send codes to the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
