"""The `simulate` command."""

from pathlib import Path
from typing import Any

import click

from motefuse_deploy import flags
from motefuse_deploy.printing import print_rows, say


@click.command()
@click.argument("scenario", type=click.Choice(["water", "fire", "gaussian", "target", "energy"]))
@click.option("-o", "--output", type=flags.OUTPUT, required=True, help="The CSV file to write.")
@click.option(
    "--rows",
    type=click.IntRange(min=2),
    help="The number of rows to write.  [default: depends on the scenario]",
)
@click.option(
    "--sensors",
    type=click.IntRange(1, 2000),
    help="For gaussian and target: the number of sensors.  [default: 10 and 100]",
)
@click.option(
    "--power",
    type=click.FloatRange(0, 1e12),
    help="For target: the power of the target's signal.  [default: 200]",
)
@click.option(
    "--fewest-reporting",
    type=click.IntRange(min=0),
    help="For target: let the number of sensors that report vary between trials, down to this many.",
)
@click.option(
    "--bits",
    is_flag=True,
    default=None,
    help="For target: log each sensor's own decision, 0 or 1, in place of its reading.",
)
@click.option(
    "--bundle",
    type=flags.INPUT,
    help="For energy: the slstm bundle to measure.  [default: one trained on a simulated water log]",
)
@click.option("--log", type=flags.INPUT, help="For energy: the log to replay through --bundle.")
@flags.seed_flag
def simulate(scenario: str, output: Path, **given: Any) -> None:
    """Write a simulated log, or run the energy experiment.

    \b
    water     a water-quality log with contamination events
    fire      a log of fires, labelled by class
    gaussian  independent trials of one signal, seen by noisy sensors
    target    independent trials of a target in a field of sensors
    energy    no log, but the nodes' battery use in each round, with a plot
    """
    from motefuse_trainer import scenarios
    from motefuse_trainer.logs.writing import write_csv

    flags.check_output(output, [given["bundle"], given["log"]])
    settings = {name: value for name, value in given.items() if value is not None}
    if scenario == "energy":
        if settings.keys() not in ({"seed"}, {"seed", "bundle", "log"}):
            raise click.UsageError(
                "The energy experiment takes only --seed, and --bundle together with --log."
            )
        _run_energy(output, **settings)
        return
    log = scenarios.simulate(scenario, **settings)
    write_csv(log, output)
    say(f"Wrote {len(log):,} simulated rows to {output}.")


def _run_energy(output: Path, seed: int, bundle: Path | None = None, log: Path | None = None) -> None:
    import motefuse_trainer as trainer
    from motefuse.files.atomic import write_atomically
    from motefuse_trainer.api import read_recording
    from motefuse_trainer.dataset.timeline import lay_out
    from motefuse_trainer.logs.writing import write_csv
    from motefuse_trainer.research.energy_experiment import NODES, START_JOULES, energy_by_round, plot_energy
    from motefuse_trainer.scenarios.water import water

    if bundle:
        network = trainer.Bundle.load(bundle).network
    else:
        say("Training an LSTM on a simulated water log.")
        network = trainer.train(water(seed=seed), "event", model="slstm", seed=seed).bundle.network
    recording = read_recording(
        log or water(seed=seed + 1), trainer.LogOptions(), network.site.measured_channels(), say
    )
    rounds = energy_by_round(network, lay_out(recording, network.site).counts, seed)
    plot = output.with_name(f"{output.name.removesuffix('.csv')}.png")
    write_csv(rounds, output)
    write_atomically(plot, plot_energy(rounds))
    last = rounds.unique("scheme", keep="last", maintain_order=True)
    ends = [
        (scheme, f"{joules / (NODES * START_JOULES):.1%}", dead) for scheme, _, joules, dead in last.rows()
    ]
    print_rows([("scheme", "energy left", "dead nodes"), *ends])
    say(f"Wrote {output} and {plot}.")
