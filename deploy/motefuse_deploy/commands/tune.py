"""The `tune` command."""

from pathlib import Path

import click

from motefuse_deploy import flags
from motefuse_deploy.printing import say

_FACTOR = click.FloatRange(0.01, 100)


@click.command()
@flags.bundle_argument
@click.option("-o", "--output", type=flags.OUTPUT, required=True, help="The bundle to write.")
@click.option(
    "--threshold", type=click.FloatRange(0.001, 0.999), help="Alarm above this probability, as in 0.7."
)
@click.option(
    "--threshold-factor",
    type=_FACTOR,
    help="For a vote, put each sensor's thresholds this many times as far from its usual value.",
)
@click.option(
    "--message-factor",
    type=_FACTOR,
    help="Multiply the heartbeat and the send steps by this. Above 1, the nodes send less.",
)
def tune(
    bundle: Path,
    output: Path,
    threshold: float | None,
    threshold_factor: float | None,
    message_factor: float | None,
) -> None:
    """Apply a trade-off from the report, with no new fit.

    BUNDLE is a file from `train`. Its report scores several values of each of these settings.
    """
    from motefuse.bundle import Bundle
    from motefuse.description import describe
    from motefuse.durations import duration
    from motefuse_trainer.fitting.adjustments import adjusted

    if not (threshold or threshold_factor or message_factor):
        raise click.UsageError("Give --threshold, --threshold-factor or --message-factor.")
    flags.check_output(output, [bundle])
    loaded = Bundle.load(bundle)
    network = adjusted(loaded.network, threshold, threshold_factor, message_factor)
    if threshold_factor and network.site.modems():
        from motefuse_trainer.retraining.tuned_airtime import tuned_within_airtime

        network = tuned_within_airtime(network, loaded, bundle.parent, say)
    tuned = loaded.with_network(network)
    tuned.save(output)
    click.echo(
        f"Wrote {output}: bundle {tuned.id}. A dead node is noticed within "
        f"{duration(describe(tuned).dead_node_seconds)}. Score it on a later log with `evaluate`."
    )
