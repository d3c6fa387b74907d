"""`collect`, `label`, `fetch`, `retrain` and `push`: the loop that keeps a bundle current."""

import re
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from motefuse_deploy.commands import flags
from motefuse_deploy.commands.operating import ask
from motefuse_deploy.commands.printing import print_json, print_rows, say

if TYPE_CHECKING:
    from motefuse.head.address import Address

_STATUSES = {"better": 0, "not better": 3, "too few events": 4}
_STILL_PUSHING = 3
_MOST_NUMBERS = 1000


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
@click.argument("review", required=False, type=click.Choice(["real", "false", "missed", "quiet", "unsure"]))
@click.argument("what", metavar="[ALARM...|START END]", nargs=-1)
@click.option(
    "--last", type=click.IntRange(1, 100), default=20, show_default=True, help="How many alarms to list."
)
@flags.json_flag
@flags.broker_flags
@flags.cluster_flag
def label(
    review: Any, what: tuple[str, ...], last: int, as_json: bool, address: "Address", cluster: str
) -> None:
    """List recent alarms, or say what really happened.

    \b
    label real 3 5-7                            these alarms were events
    label false                                 the last alarm was not
    label missed "2026-03-01 14:05" "2h ago"    an event that raised no alarm
    label quiet "3d ago" now                    nothing happened but the events that are marked
    label unsure 3                              take a label back
    """
    from motefuse.head import requests

    if review is None:
        _list_alarms(address, cluster, last, as_json)
        return
    ranges = [re.fullmatch(r"(\d{1,7})(?:-(\d{1,7}))?", each) for each in what]
    if all(ranges):
        spans = [range(int(match[1]), int(match[2] or match[1]) + 1) for match in ranges if match]
        if not all(spans) or sum(map(len, spans)) > _MOST_NUMBERS:
            raise click.UsageError(
                f"Give up to {_MOST_NUMBERS:,} alarms, with the lower number of a range first."
            )
        request = requests.Label(review, [number for span in spans for number in span])
    elif len(what) == 2:
        request = requests.Label(review, start=_moment(what[0], False), end=_moment(what[1], True))
    else:
        raise click.UsageError(
            "Give alarms' numbers, or a start and an end. Put a time with a space in quotes."
        )
    ask(address, cluster, request)
    click.echo(f"Marked as {review}.")


def _moment(text: str, is_end: bool) -> datetime:
    """In this machine's zone, unless it has an offset. An end that is only a date takes in that day."""
    now, text = datetime.now(UTC), text.strip()
    if text.lower() == "now":
        return now
    try:
        if text.lower().endswith("ago"):
            return now - timedelta(seconds=flags.Duration().convert(text[:-3], None, None))
        moment = datetime.fromisoformat(text)
        whole_day = is_end and len(text) <= len("2026-03-01")
        return (
            min((moment + timedelta(days=1)).astimezone(), max(now, moment.astimezone()))
            if whole_day
            else moment.astimezone()
        )
    except (ValueError, OverflowError):
        raise click.UsageError(
            f"{text!r} is not a time. Write it as '2026-03-01 14:05', '2h ago' or now."
        ) from None


def _list_alarms(address: "Address", cluster: str, last: int, as_json: bool) -> None:
    from motefuse.durations import duration
    from motefuse.head.requests import Alarms
    from motefuse.head.state import Alarm
    from motefuse_deploy.operating.connection import Operator
    from motefuse_deploy.operating.views import local_time

    with Operator(address, [cluster]) as operator:
        alarms = operator.ask(cluster, Alarms(last), dict[str, list[Alarm]])["alarms"]
    if as_json:
        print_json(alarms)
        return
    rows = [
        (
            one.number,
            local_time(one.start),
            duration(one.end - one.start) if one.end else "in force",
            one.review,
            ", ".join(one.because),
        )
        for one in alarms
    ]
    print_rows(
        [("alarm", "began", "lasted", "label", "because"), *rows] if rows else [["There has been no alarm."]]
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
    from motefuse.head import topics
    from motefuse.head.requests import MOST_PUSH_BYTES
    from motefuse_deploy.operating import pushing
    from motefuse_deploy.operating.connection import Operator

    if bool(bundle) == rollback:
        raise click.UsageError("Give a bundle, or --rollback.")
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
