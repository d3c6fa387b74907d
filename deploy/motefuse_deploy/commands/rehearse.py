"""The `rehearse` command."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from motefuse_deploy import flags
from motefuse_deploy.local import refuse_windows
from motefuse_deploy.printing import print_json, print_rehearsal, require_agreement, say

if TYPE_CHECKING:
    from motefuse_trainer.logs.options import LogOptions


@click.command()
@flags.bundle_argument
@flags.logs_argument
@click.option(
    "--loss",
    type=float,
    default=0.0,
    metavar="SHARE",
    help="Lose this share of LoRaWAN uplinks and downlinks, such as 0.2, and compare with a perfect link.",
)
@flags.seed_flag
@flags.json_flag
@flags.log_flags
def rehearse(
    bundle: Path, logs: tuple[Path, ...], loss: float, seed: int, as_json: bool, options: "LogOptions"
) -> None:
    """Check that the live network decides as `predict` does.

    This plays each LOG through MicroPython nodes, an MQTT broker and a head that runs BUNDLE, all on this
    machine and faster than real time. It fails if any decision, or the number of messages, differs, or if
    the head would read a cell of the log differently in a message.

    LoRaWAN nodes run on a fake modem and a fake network server, and it fails if they break a rule of either.
    With --loss, decisions may differ, and it fails if an alarm of the perfect link is never raised.
    """
    refuse_windows("rehearse", "`predict` and `evaluate` replay a log through the same rules and model.")
    from motefuse.bundle import Bundle
    from motefuse_deploy import rehearsal
    from motefuse_trainer.api import read_recording
    from motefuse_trainer.dataset.timeline import lay_out

    loaded = Bundle.load(bundle)
    site = loaded.network.site
    log = read_recording(logs, options, site.measured_channels(), say, keep_cells=True)
    result = rehearsal.rehearse(loaded, lay_out(log, site), log=log, loss=loss, seed=seed)
    (print_json if as_json else print_rehearsal)(result)
    require_agreement(result)
