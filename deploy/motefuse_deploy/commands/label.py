"""The `label` command."""

import re
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

import click

from motefuse_deploy import flags
from motefuse_deploy.operating.head_request import ask
from motefuse_deploy.printing import print_json, print_rows

if TYPE_CHECKING:
    from motefuse.mqtt.address import Address


_MOST_NUMBERS = 1000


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
    """List recent alarms, or record what really happened.

    With no arguments, this lists the alarms with their numbers. Otherwise give a label, and then either
    alarm numbers or a start and an end time. `train` and `retrain` learn from these labels.

    \b
    label real 3 5-7                            alarms 3 and 5 to 7 were real events
    label false                                 the last alarm was false
    label missed "2026-03-01 14:05" "2h ago"    an event that raised no alarm
    label quiet "3d ago" now                    only the labelled events happened
    label unsure 3                              remove the label from alarm 3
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
        request = requests.Label(
            review, start=_moment(what[0], is_end=False), end=_moment(what[1], is_end=True)
        )
    else:
        raise click.UsageError(
            "Give alarm numbers, or a start and an end time. Put quotes around a time that has a space."
        )
    ask(address, cluster, request)
    click.echo(f"Marked as {review}.")


def _moment(text: str, is_end: bool) -> datetime:
    """Parse a time, which is in this machine's zone unless it has an offset.

    An end that is only a date includes that whole day, but does not reach into the future.
    """
    now, text = datetime.now(UTC), text.strip()
    if text.lower() == "now":
        return now
    try:
        if text.lower().endswith("ago"):
            return now - timedelta(seconds=flags.Duration().convert(text[:-3], None, None))
        moment = datetime.fromisoformat(text)
        if is_end and len(text) <= len("2026-03-01"):
            return min((moment + timedelta(days=1)).astimezone(), max(now, moment.astimezone()))
        return moment.astimezone()
    except (ValueError, OverflowError, OSError):  # Windows has no local times before 1970
        raise click.UsageError(
            f"{text!r} is not a time. Write it as '2026-03-01 14:05', '2h ago' or now."
        ) from None


def _list_alarms(address: "Address", cluster: str, last: int, as_json: bool) -> None:
    from motefuse.durations import duration
    from motefuse.head.requests import Alarms
    from motefuse.head.storage.alarm import Alarm
    from motefuse_deploy.operating.cluster_state import local_time
    from motefuse_deploy.operating.connection import Operator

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
