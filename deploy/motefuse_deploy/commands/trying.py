"""`demo`, `simulate` and `rehearse`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from motefuse_deploy.commands import flags
from motefuse_deploy.commands.printing import print_json, print_rehearsal, require_agreement, say

if TYPE_CHECKING:
    from motefuse_trainer.logs.options import LogOptions


@click.command()
@click.argument("scenario", type=click.Choice(["water"]), default="water")
def demo(scenario: str) -> None:
    """Train and rehearse a network on a simulated log."""
    from motefuse_deploy.demo import run_demo

    run_demo(scenario)


@click.command()
@click.argument("scenario", type=click.Choice(["water", "gaussian", "target"]))
@click.option("-o", "--output", type=flags.OUTPUT, required=True, help="The CSV file to write.")
@click.option("--rows", type=click.IntRange(min=2))
@click.option("--sensors", type=click.IntRange(1, 2000), help="For gaussian and target.")
@click.option("--power", type=click.FloatRange(0, 1e12), help="Of the target.")
@click.option(
    "--fewest-reporting", type=click.IntRange(min=0), help="Vary how many of the target's sensors report."
)
@click.option("--bits", is_flag=True, default=None, help="The target's sensors log their own decisions.")
@flags.seed_flag
def simulate(scenario: str, output: Path, **settings: float | None) -> None:
    """Write a simulated log."""
    from motefuse_trainer import scenarios
    from motefuse_trainer.logs.writing import write_csv

    flags.check_output(output, [])
    log = scenarios.simulate(
        scenario, **{name: value for name, value in settings.items() if value is not None}
    )
    write_csv(log, output)
    say(f"Wrote {len(log):,} simulated rows to {output}.")


@click.command()
@flags.bundle_argument
@flags.logs_argument
@flags.json_flag
@flags.log_flags
def rehearse(bundle: Path, logs: tuple[Path, ...], as_json: bool, options: "LogOptions") -> None:
    """Play a log through real nodes, broker and head, and compare with `predict`."""
    from motefuse.bundle import Bundle
    from motefuse_deploy import rehearsal
    from motefuse_trainer.api import read_recording
    from motefuse_trainer.timeline import lay_out

    loaded = Bundle.load(bundle)
    site = loaded.network.site
    result = rehearsal.rehearse(loaded, lay_out(read_recording(logs, options, site.channels, say), site))
    (print_json if as_json else print_rehearsal)(result)
    require_agreement(result)
