"""`inspect`, `init` and `train`."""

import itertools
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from motefuse_deploy.commands import flags
from motefuse_deploy.commands.printing import print_json, print_rows, say, score_rows

if TYPE_CHECKING:
    import polars as pl

    from motefuse_trainer.logs.options import LogOptions


@click.command()
@click.argument("files", metavar="LOG...|BUNDLE", nargs=-1, required=True, type=flags.INPUT)
@flags.json_flag
@flags.declare_log_flags
def inspect(files: tuple[Path, ...], as_json: bool, **log_flags: Any) -> None:
    """Show what is understood of a log, or what is in a bundle."""
    from motefuse.bundle import is_bundle

    if is_bundle(files[0]):
        _inspect_bundle(files[0], as_json)
        return
    import motefuse_trainer as trainer

    summary = trainer.inspect(files, options=trainer.LogOptions(**log_flags))
    if as_json:
        print_json(summary)
        return
    period = "" if summary.period_seconds is None else f", every {summary.period_seconds:g} s"
    click.echo(f"{summary.rows:,} rows from {summary.start} to {summary.end}{period}\n")
    print_rows(
        [("channel", "unit", "first", "min", "max", "readings", "missing", "")]
        + [
            (name, c.unit, c.first, c.min, c.max, c.readings, c.missing, "on change" * c.on_change)
            for name, c in summary.channels.items()
        ]
    )
    if summary.labels:
        click.echo()
        print_rows([("label", "rows"), *summary.labels.items()])
    print_rows([[""], *([note] for note in summary.notes)] if summary.notes else [])


def _inspect_bundle(path: Path, as_json: bool) -> None:
    from motefuse.bundle import Bundle
    from motefuse.description import describe, duration

    description = describe(Bundle.load(path))
    if as_json:
        print_json(description)
        return
    print_rows(
        [
            ("Bundle", description.id),
            ("Model", description.model),
            ("Period", duration(description.period_seconds)),
            ("Dead node", f"noticed within {duration(description.dead_node_seconds)}"),
            ("Policy", description.policy),
        ]
    )
    for name, channel in description.channels.items():
        print_rows(
            [[""], [f"{name}, on node {channel.node}"], [f"  {channel.rule}"], [f"  {channel.checks}"]]
        )
        print_rows(
            (f"  {label}:", ", ".join(f"{low:g} to {high:g} {channel.unit}".strip() for low, high in boxes))
            for label, boxes in channel.intervals.items()
        )


@click.command()
@flags.logs_argument
@click.option("-o", "--output", type=flags.OUTPUT, required=True, help="The site file to write.")
@click.option("--force", is_flag=True, help="Replace a site file that has other content.")
@flags.period_flag
@flags.log_flags
def init(
    logs: tuple[Path, ...], output: Path, force: bool, period: float | None, options: "LogOptions"
) -> None:
    """Write a site file for some logs, to edit."""
    import motefuse_trainer as trainer
    from motefuse.atomic import write_atomically
    from motefuse_trainer.site_writer import site_toml

    flags.check_output(output, [*logs, options.events, options.exclude])
    site = trainer.init(logs, period_seconds=period, options=options, say=say)
    content = site_toml(site).encode()
    if output.is_file() and output.read_bytes() not in (b"", content) and not force:
        raise click.ClickException(f"{output} exists, and may hold your edits. Add --force to replace it.")
    write_atomically(output, content)
    say(f"Wrote {output}: {len(site.channels)} channels, every {site.period_seconds:g} s.")


@click.command()
@click.argument("logs", metavar="LOG...", nargs=-1, type=flags.INPUT)
@click.option("-o", "--output", type=flags.OUTPUT, required=True, help="The bundle to write.")
@click.option("--site", type=flags.INPUT, help="A site file.  [default: a node for each column]")
@click.option(
    "--model",
    type=click.Choice(["auto", "vote", "logistic", "enn", "slstm"]),
    default="auto",
    show_default=True,
)
@click.option("--false-alarms", metavar="RATE", help="The most to allow, as in 1/week.")
@click.option("--miss-cost", type=float, metavar="N", help="A missed row costs N falsely alarmed rows.")
@click.option(
    "--alarm", "alarms", metavar="CLASS", multiple=True, help="A class that is an alarm. Repeat for more."
)
@click.option(
    "--fusion",
    metavar="RULE",
    default="auto",
    help="For vote: and, or, xor, 3, 60%, k-of-l, fraction, band, weights or table.",
)
@click.option("--hidden", type=int, default=32, show_default=True, help="For slstm: its number of units.")
@click.option(
    "--horizon",
    "horizon_ticks",
    metavar="TICKS",
    type=click.IntRange(min=0),
    default=0,
    help="Predict the label this far ahead.",
)
@flags.seed_flag
@flags.period_flag
@flags.log_flags
def train(
    logs: tuple[Path, ...],
    output: Path,
    site: Path | None,
    period: float | None,
    options: "LogOptions",
    **choices: Any,
) -> None:
    """Fit a network to some logs, and write it as a bundle."""
    import motefuse_trainer as trainer

    flags.check_output(output, [*logs, site, options.events, options.exclude])
    training = trainer.train(
        logs, site=site, period_seconds=period, options=options, say=say, progress=say, **choices
    )
    training.bundle.save(output)
    click.echo(
        f"Wrote {output}: bundle {training.bundle.id}, {training.bundle.network.model} ({training.variant})."
    )
    if training.episodes is not None:
        _save_episodes(training.episodes, output)
    elif training.held_out is None:
        click.echo("It takes two events to hold one out, so there is no score to quote.")
    else:
        click.echo("\nOn later blocks of the log, which were used neither to fit nor to choose:")
        print_rows(score_rows(training.held_out))


def _save_episodes(episodes: "pl.DataFrame", bundle: Path) -> None:
    from motefuse_trainer.logs.writing import csv_bytes, write_csv

    if episodes.is_empty():
        click.echo("Nothing in the log stands out.")
        return
    # An earlier list may hold the user's corrections by now.
    paths = (
        bundle.with_suffix(f".episodes{f'-{number}' * (number > 1)}.csv") for number in itertools.count(1)
    )
    path = next(path for path in paths if not path.exists() or path.read_bytes() == csv_bytes(episodes))
    write_csv(episodes, path)
    click.echo(
        f"Listed the log's {len(episodes)} most unusual episode(s) in {path}. Delete those that were not "
        f"events, add any that are missing, and train again with --events {shlex.quote(str(path))}."
    )
