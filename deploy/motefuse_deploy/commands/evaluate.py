"""The `evaluate` command."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from motefuse_deploy import flags
from motefuse_deploy.printing import print_evaluation, print_json, say
from motefuse_deploy.startup import starts_quickly

if TYPE_CHECKING:
    from motefuse_trainer.logs.options import LogOptions


@click.command()
@flags.bundle_argument
@flags.logs_argument
@click.option("--report", type=flags.OUTPUT, help="Also write a report with charts to this HTML file.")
@flags.json_flag
@starts_quickly
@flags.log_flags
def evaluate(
    bundle: Path, logs: tuple[Path, ...], report: Path | None, as_json: bool, options: "LogOptions"
) -> None:
    """Score a bundle on labelled logs.

    BUNDLE is a file from `train`. Each LOG is a file of readings, whose events are marked by --label or
    --events. For a fair score, use logs that the bundle was not trained on.
    """
    import motefuse_trainer as trainer

    if report:
        flags.check_output(report, [bundle, *logs, options.events, options.exclude])
    evaluation = trainer.evaluate(bundle, logs, report=report, options=options, on_note=say)
    (print_json if as_json else print_evaluation)(evaluation)
