"""Fitting a tuned network to its airtime again, on the logs that its bundle was trained on."""

from pathlib import Path

from motefuse.bundle import Bundle
from motefuse.errors import MotefuseError
from motefuse.network import Network
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.fitting.airtime_budget import within_airtime
from motefuse_trainer.progress import OnMessage, discard
from motefuse_trainer.retraining.find_logs import find_logs


def tuned_within_airtime(tuned: Network, bundle: Bundle, folder: Path, on_note: OnMessage) -> Network:
    """`folder` is where the bundle is."""
    if not (logs := find_logs(bundle, folder, [], None, discard).logs):
        raise MotefuseError(
            "Other thresholds change a LoRaWAN node's airtime, and the bundle names no log to count that on. "
            "Train again, with --false-alarms or --miss-cost."
        )
    fitted = within_airtime(tuned, Dataset.of(logs, tuned.site, tuned.classes))
    if fitted.rules != tuned.rules:
        on_note("To fit the airtime with these thresholds, a LoRaWAN node holds its bits for longer.")
    return fitted
