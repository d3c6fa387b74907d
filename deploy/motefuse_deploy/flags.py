"""The arguments and flags that several commands share."""

import functools
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from motefuse_deploy.provisioning import BROKER_VARIABLE

Command = Callable[..., None]

INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)

_UNIT_SECONDS = {"ms": 0.001, "": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}


class Duration(click.ParamType[float]):
    """A length of time such as 30s, 5m or 2h, converted to seconds."""

    name = "duration"

    def __init__(self, least: float = 0) -> None:
        self._least = least

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        match = re.fullmatch(r"(\d*\.?\d+)\s*([a-z]*)", str(value).strip().lower())
        if not match or match[2] not in _UNIT_SECONDS:
            self.fail(f"{value!r} is not a duration. Write it as 30, 30s, 5m, 2h or 1d.", param, ctx)
        if not self._least <= (seconds := float(match[1]) * _UNIT_SECONDS[match[2]]) <= 366 * 86_400:
            self.fail(f"it must be from {self._least:g} s to 366 days.", param, ctx)
        return seconds


bundle_argument = click.argument("bundle", type=INPUT)
logs_argument = click.argument("logs", metavar="LOG...", nargs=-1, required=True, type=INPUT)
json_flag = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
runtime_flag = click.option(
    "--runtime",
    type=click.Choice(["native", "onnx"]),
    default="native",
    show_default=True,
    help="Run the model with motefuse's own code (native), or with onnxruntime (onnx).",
)
seed_flag = click.option(
    "--seed",
    type=click.IntRange(0, 2**31 - 1),
    default=0,
    show_default=True,
    help="The random seed. The same inputs and seed give the same result.",
)

broker_flag = click.option(
    "--broker",
    metavar="URL",
    envvar=BROKER_VARIABLE,
    show_envvar=True,
    help="The MQTT broker: mqtt://HOST:PORT, or mqtts://USER@HOST:PORT for TLS. A user's password "
    "is read from MOTEFUSE_PASSWORD.  [default: the provisioned one, with its login]",
)
ca_flag = click.option(
    "--ca",
    type=INPUT,
    envvar="MOTEFUSE_CA",
    show_envvar=True,
    help="For mqtts://, the PEM file of the certificate authority that signed the broker's certificate.",
)
cluster_flag = click.option(
    "--cluster",
    metavar="NAME",
    default="main",
    show_default=True,
    help="The cluster, which is a group of nodes that share one decision.",
)
clusters_flag = click.option(
    "--cluster",
    "clusters",
    metavar="NAME",
    multiple=True,
    default=["main"],
    show_default=True,
    help="The cluster, which is a group of nodes that share one decision. Repeat for more.",
)

wait_flag = click.option(
    "--wait",
    type=Duration(),
    default="3h",
    show_default=True,
    help="How long to wait for the switch. After that, the head finishes it by itself.",
)


def broker_flags(command: Command) -> Command:
    """Add `--broker` and `--ca` to a command, which receives them as one `address` argument.

    With no broker named, that is the provisioned one, with the operator's login.
    """

    @functools.wraps(command)
    def with_address(broker: str | None, ca: Path | None, **arguments: Any) -> None:
        from motefuse_deploy.provisioning.login import find_login

        command(address=find_login(broker, ca, "operator"), **arguments)

    return broker_flag(ca_flag(with_address))


_LOG_FLAGS: dict[str, dict[str, Any]] = {
    "label": {"metavar": "COLUMN", "help": "The column, or Home Assistant entity, that marks events."},
    "events": {"type": INPUT, "help": "A CSV file of events' start and end times, in place of --label."},
    "ignore": {"metavar": "COLUMN", "multiple": True, "help": "Leave a column out. Repeat for more."},
    "exclude": {"type": INPUT, "help": "A CSV file with the start and end of each time span to leave out."},
    "time": {"metavar": "COLUMN", "help": "The column of times, if it is not found automatically."},
    "time_format": {
        "metavar": "FORMAT",
        "help": "How the times are written, in strftime codes, as in '%m/%d/%y %H'.",
    },
    "period_seconds": {
        "type": Duration(),
        "help": "The time between rows, as in 30s or 5m, for a log with no column of times. For `train` and "
        "`init` it is also how often the network reads its sensors and decides.  [default: the usual gap "
        "between the log's rows]",
    },
    "timezone": {
        "metavar": "ZONE",
        "help": "The time zone of times that have no offset, as in Europe/Berlin.",
    },
    "date_order": {
        "type": click.Choice(["ymd", "dmy", "mdy"]),
        "help": "The order of year, month and day in a date such as 01/02/03.",
    },
    "decimal": {
        "type": click.Choice([".", ","]),
        "help": "The decimal mark, for a log in which 1,234 could be read in two ways.",
    },
    "repeats": {
        "type": click.Choice(["first", "last"]),
        "help": "Which row to keep when several have the same time.",
    },
    "sheet": {"metavar": "NAME", "help": "The sheet to read, if a spreadsheet has several."},
    "from_cluster": {"metavar": "NAME", "help": "The cluster to read, if a file from `fetch` holds several."},
    "split_by": {
        "metavar": "COLUMN",
        "help": "Split a file into separate recordings, one for each value of this column.",
    },
    "merge": {"is_flag": True, "help": "Join the files by time, because they were recorded side by side."},
}


def log_flags(command: Command) -> Command:
    """Add the flags for reading logs to a command, which receives them as one `options` argument."""

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in _LOG_FLAGS}
        from motefuse_trainer.logs.options import LogOptions

        command(options=LogOptions(**given), **arguments)

    return declare_log_flags(with_options)


def declare_log_flags(command: Command) -> Command:
    """Add the flags for reading logs as separate arguments, for a command that may not need the trainer."""
    for name, settings in reversed(_LOG_FLAGS.items()):
        flag = "--" + name.removesuffix("_seconds").replace("_", "-")
        command = click.option(flag, name, **settings)(command)
    return command


def check_output(output: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work is done, an output that cannot be written or that would replace an input."""
    if not output.parent.is_dir():
        raise click.ClickException(f"Cannot write {output}: the folder {output.parent} does not exist.")
    if output.is_file() and any(given and output.samefile(given) for given in inputs):
        raise click.ClickException(f"{output} is one of the inputs, and would be lost. Choose another name.")
