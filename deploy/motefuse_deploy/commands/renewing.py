"""`collect`, `fetch`, `retrain` and `push`: the loop that keeps a bundle current."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from motefuse_deploy.commands import flags
from motefuse_deploy.commands.operating import ask
from motefuse_deploy.commands.printing import print_json, print_rows, say

if TYPE_CHECKING:
    from motefuse.mqtt.address import Address

_STATUSES = {"better": 0, "not better": 3, "too few events": 4}
_STILL_PUSHING = 3


@click.command()
@click.option(
    "--for", "seconds", type=flags.Duration(), default="0", help="[default: only what nodes hold now]"
)
@flags.broker_flags
@flags.cluster_flag
def collect(seconds: float, address: "Address", cluster: str) -> None:
    """Have the nodes upload their raw readings, while detection goes on."""
    from motefuse.head.requests import Collect
    from motefuse_deploy.operating.views import local_time

    until = ask(address, cluster, Collect(seconds)).collecting_until
    click.echo(
        f"Collecting until {local_time(until)}."
        if seconds and until
        else "The nodes upload what they hold in their next tick."
    )


@click.command()
@click.option(
    "-o",
    "--output",
    type=flags.OUTPUT,
    default="recordings.db",
    show_default=True,
    help="The file to add to.",
)
@flags.broker_flags
@flags.clusters_flag
def fetch(output: Path, address: "Address", clusters: tuple[str, ...]) -> None:
    """Bring a head's recordings and labels here, as a log."""
    from motefuse_deploy.operating import fetching
    from motefuse_deploy.operating.connection import Operator

    flags.check_output(output, [])
    with Operator(address, clusters) as operator:
        for cluster in clusters:
            added, damaged = fetching.fetch(operator, cluster, output)
            click.echo(
                f"Added {added:,} entries of {cluster} to {output}."
                + f" Left out {damaged} damaged ones." * bool(damaged)
            )


@click.command()
@flags.bundle_argument
@click.argument("logs", metavar="[LOG]...", nargs=-1, type=flags.INPUT)
@click.option(
    "-o", "--output", type=flags.OUTPUT, required=True, help="The bundle to write, if it is better."
)
@click.option("--site", type=flags.INPUT, help="A site file.  [default: the bundle's]")
@click.option("--force", is_flag=True, help="Write it even if it is not shown to be better.")
@flags.json_flag
def retrain(
    bundle: Path, logs: tuple[Path, ...], output: Path, site: Path | None, force: bool, as_json: bool
) -> None:
    """Fit again to a bundle's own logs and new ones, and compare the two on the latest data.

    The exit status is 0 if the new one is better, 3 if it is not, and 4 with too few events to tell.
    """
    import motefuse_trainer as trainer

    flags.check_output(output, [bundle, *logs, site])
    retraining = trainer.retrain(bundle, logs, site=site, say=say, progress=say)
    comparison = retraining.comparison
    if written := retraining.bundle if comparison.verdict == "better" or force else None:
        written.save(output)
    if as_json:
        print_json(comparison)
    else:
        print_rows(comparison.rows())
        click.echo(comparison.reason)
    if written:
        say(f"Wrote {output}: bundle {written.id}, {written.network.model}.")
    sys.exit(_STATUSES[comparison.verdict])


@click.command()
@click.argument("bundle", type=flags.INPUT, required=False)
@click.option("--rollback", is_flag=True, help="Return to the bundle before, or give up a push.")
@click.option(
    "--force", is_flag=True, help="Switch even if that drops a hard limit, ends an alarm, or is unknown."
)
@click.option(
    "--wait",
    type=flags.Duration(),
    default="3h",
    show_default=True,
    help="For the nodes. The head goes on by itself.",
)
@flags.broker_flags
@flags.clusters_flag
def push(
    bundle: Path | None,
    rollback: bool,
    force: bool,
    wait: float,
    address: "Address",
    clusters: tuple[str, ...],
) -> None:
    """Send a bundle to the head, which changes over to it with no blind spell.

    The exit status is 3 if the head is still waiting for a node when --wait is over.
    """
    from motefuse.head.requests import MOST_PUSH_BYTES
    from motefuse.mqtt import topics
    from motefuse_deploy.operating import pushing
    from motefuse_deploy.operating.connection import Operator

    if bool(bundle) == rollback:
        raise click.UsageError("Give a bundle, or --rollback.")
    if bundle and bundle.suffix == ".toml":
        raise click.UsageError("A site file cannot be pushed. Make a bundle with `train --site`.")
    if bundle and not 0 < bundle.stat().st_size <= MOST_PUSH_BYTES:
        raise click.ClickException(
            f"{bundle} is empty, or over the limit of {MOST_PUSH_BYTES >> 20} MB for a push."
        )
    with Operator(address, clusters, [topics.node_status(cluster, "+") for cluster in clusters]) as operator:
        bundles = {}
        for cluster in clusters:
            bundles[cluster] = (
                pushing.send(operator, cluster, bundle.read_bytes(), force)
                if bundle
                else pushing.send_back(operator, cluster, force)
            )
            say(f"{cluster}: the head has checked and saved bundle {bundles[cluster]}.")
        late = pushing.follow(operator, bundles, wait, say)
    for cluster, bundle_id in bundles.items():
        click.echo(f"{cluster} {'is still changing to' if cluster in late else 'runs'} bundle {bundle_id}.")
    sys.exit(_STILL_PUSHING if late else 0)
