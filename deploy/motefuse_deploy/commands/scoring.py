"""`evaluate`, `predict` and `export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from motefuse_deploy.commands import flags
from motefuse_deploy.commands.printing import print_evaluation, print_json, say

if TYPE_CHECKING:
    from motefuse_trainer.logs.options import LogOptions


@click.command()
@flags.bundle_argument
@flags.logs_argument
@click.option("--report", type=flags.OUTPUT, help="An HTML page to write.")
@flags.json_flag
@flags.log_flags
def evaluate(
    bundle: Path, logs: tuple[Path, ...], report: Path | None, as_json: bool, options: "LogOptions"
) -> None:
    """Score a bundle on labelled logs."""
    import motefuse_trainer as trainer

    if report:
        flags.check_output(report, [bundle, *logs, options.events, options.exclude])
    evaluation = trainer.evaluate(bundle, logs, report=report, options=options, say=say)
    (print_json if as_json else print_evaluation)(evaluation)


@click.command()
@flags.bundle_argument
@flags.logs_argument
@click.option("-o", "--output", type=flags.OUTPUT, required=True, help="The CSV file to write.")
@flags.runtime_flag
@flags.log_flags
def predict(
    bundle: Path,
    logs: tuple[Path, ...],
    output: Path,
    runtime: Literal["native", "onnx"],
    options: "LogOptions",
) -> None:
    """Write the decision for each time in a log."""
    import motefuse_trainer as trainer
    from motefuse_trainer.logs.writing import write_csv

    flags.check_output(output, [bundle, *logs, options.events, options.exclude])
    write_csv(trainer.predict(bundle, logs, runtime=runtime, options=options, say=say), output)


@click.command()
@flags.bundle_argument
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def export(bundle: Path, folder: Path) -> None:
    """Write a bundle's model as model.onnx and tables.json."""
    import motefuse_trainer as trainer

    trainer.export(bundle, folder)
    say(f"Wrote model.onnx and tables.json in {folder}.")
