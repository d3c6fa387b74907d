"""The `train` command."""

import dataclasses
import itertools
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from motefuse.errors import shell_word
from motefuse.models.training_options import TrainingOptions
from motefuse_deploy import flags
from motefuse_deploy.printing import print_json, print_rows, print_verdict, say, showing_progress
from motefuse_deploy.startup import starts_quickly

if TYPE_CHECKING:
    import polars as pl

    from motefuse_trainer.logs.options import LogOptions
    from motefuse_trainer.training_result import Training


def _training_flags(command: flags.Command) -> flags.Command:
    """Add a flag for each field of `TrainingOptions`."""
    for option in reversed(dataclasses.fields(TrainingOptions)):
        settings = dict(option.metadata)
        flag = settings.pop("flag")
        if "choices" in settings:
            settings["type"] = click.Choice(settings.pop("choices"))
        if "range" in settings:
            settings["type"] = click.IntRange(*settings.pop("range"))
        declare = click.option(flag, option.name, default=option.default, show_default=True, **settings)
        command = declare(command)
    return command


@click.command()
@click.argument("logs", metavar="LOG...", nargs=-1, type=flags.INPUT)
@click.option("-o", "--output", type=flags.OUTPUT, required=True, help="The bundle to write.")
@click.option("--site", type=flags.INPUT, help="A site file.  [default: a node for each column]")
@_training_flags
@click.option("--report", type=flags.OUTPUT, help="The HTML page to write.  [default: NAME.report.html]")
@click.option("--no-report", is_flag=True, help="Write no page.")
@flags.json_flag
@starts_quickly
@flags.log_flags
def train(
    logs: tuple[Path, ...],
    output: Path,
    site: Path | None,
    report: Path | None,
    no_report: bool,
    as_json: bool,
    options: "LogOptions",
    **training_options: Any,
) -> None:
    """Fit a network to some logs, and write it as a bundle."""
    import motefuse_trainer as trainer

    report = report or output.with_suffix(".report.html")
    if report == output:
        raise click.UsageError("The report and the bundle need different names.")
    for path in (output, report):
        flags.check_output(path, [*logs, site, options.events, options.exclude])
    with showing_progress() as progress:
        training = trainer.train(
            logs,
            site=site,
            options=options,
            on_note=say,
            progress=progress,
            **training_options,
        )
    bundle = training.bundle
    bundle.save(output)
    episodes = None if training.episodes is None else _save_episodes(training.episodes, output)
    has_report = bool(logs) and not no_report and output.is_file()
    if not as_json:
        print_verdict(training.verdict, training.warnings)
        click.echo(f"Wrote {output}: bundle {bundle.id}, {bundle.network.model} ({training.family}).")
        if training.episodes is None:
            _print_validation(training)
        else:
            _print_episodes(len(training.episodes), episodes)
        _print_airtime(training)
    if has_report:
        training.write_report(report)
    if as_json:
        print_json(
            {
                "verdict": training.verdict,
                "warnings": training.warnings,
                "bundle": bundle.id,
                "model": bundle.network.model,
                "family": training.family,
                "held_out": training.held_out,
                "caution": training.caution,
                "simple_threshold": training.simple_threshold,
                "candidates": training.contenders,
                "in_sample": training.in_sample,
                "airtime_seconds_a_day": training.airtime_seconds_a_day,
                "episodes": click.format_filename(episodes) if episodes else None,
                "report": click.format_filename(report) if has_report else None,
            }
        )
    elif has_report:
        click.echo(f"The report is {report}.")


def _print_validation(training: "Training") -> None:
    from motefuse_trainer.figures import score_rows

    if len(training.contenders) > 1:
        click.echo("\nThe candidates, on the blocks that chose among them:")
        rows = [
            (
                "*" if one is training.contenders[0] else " ",
                one.model,
                one.family,
                f"{one.score.mcc:.3f}",
                f"{one.score.caught}/{one.score.events}",
                one.score.false_alarms,
                f"{one.score.messages:,}",
            )
            for one in training.contenders
        ]
        print_rows([("", "model", "variant", "MCC", "caught", "false alarms", "messages"), *rows])
        if training.reason:
            click.echo(textwrap.fill(training.reason, 100))
    if training.held_out:
        click.echo("\nOn later blocks, each decided by the chosen network, fitted to earlier time alone:")
        print_rows(score_rows(training.held_out, training.simple_threshold))
    click.echo(textwrap.fill(training.caution, 100))


def _print_airtime(training: "Training") -> None:
    from motefuse_trainer.figures import airtime_rows, dead_node_row

    if training.in_sample and (rows := airtime_rows(training.in_sample)):
        click.echo("\nOn LoRaWAN, over the training log:")
        print_rows([*rows, dead_node_row(training.in_sample)])


def _save_episodes(episodes: "pl.DataFrame", bundle: Path) -> Path | None:
    from motefuse_trainer.logs.writing import csv_bytes, write_csv

    if episodes.is_empty():
        return None
    # Never overwrite a different list, because it may hold the user's corrections.
    paths = (
        bundle.with_suffix(f".episodes-{number}.csv" if number > 1 else ".episodes.csv")
        for number in itertools.count(1)
    )
    path = next(path for path in paths if not path.exists() or path.read_bytes() == csv_bytes(episodes))
    write_csv(episodes, path)
    return path


def _print_episodes(count: int, path: Path | None) -> None:
    if path is None:
        click.echo("Nothing in the log stands out.")
        return
    click.echo(
        f"Listed the log's {count} most unusual episode(s) in {path}. Delete those that were not "
        f"events, add any that are missing, and train again with --events {shell_word(str(path))}."
    )
