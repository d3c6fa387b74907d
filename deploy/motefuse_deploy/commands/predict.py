"""The `predict` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from motefuse_deploy import flags
from motefuse_deploy.printing import say
from motefuse_deploy.startup import starts_quickly

if TYPE_CHECKING:
    from motefuse_trainer.logs.options import LogOptions


@click.command()
@flags.bundle_argument
@flags.logs_argument
@click.option("-o", "--output", type=flags.OUTPUT, required=True, help="The CSV file to write.")
@flags.runtime_flag
@starts_quickly
@flags.log_flags
def predict(
    bundle: Path,
    logs: tuple[Path, ...],
    output: Path,
    runtime: Literal["native", "onnx"],
    options: "LogOptions",
) -> None:
    """Write a bundle's decision for each time in a log.

    BUNDLE is a file from `train`, and each LOG is a file of readings. The output has the decision (alarm,
    clear or unknown), the probability of an alarm, the number of messages that the nodes would send, and
    the channels that caused each alarm.
    """
    import motefuse_trainer as trainer
    from motefuse_trainer.logs.writing import write_csv

    flags.check_output(output, [bundle, *logs, options.events, options.exclude])
    write_csv(trainer.predict(bundle, logs, runtime=runtime, options=options, on_note=say), output)
