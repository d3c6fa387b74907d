"""Finding and reading a bundle's own logs and the new ones. Time that nobody reviewed gets no label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from motefuse.bundle import Bundle
from motefuse.errors import MotefuseError
from motefuse.network import Classes
from motefuse.recordings import is_recording
from motefuse.site import Site
from motefuse_trainer.labels import row_classes
from motefuse_trainer.logs.excerpts import separate
from motefuse_trainer.logs.log import UNLABELLED, Labels, Log
from motefuse_trainer.logs.options import LogOptions
from motefuse_trainer.logs.reading import read_logs
from motefuse_trainer.provenance import used_log
from motefuse_trainer.saying import Say


@dataclass(frozen=True)
class Gathered:
    sources: list[Any]
    options: LogOptions
    logs: list[Log]
    new_from: list[int | None]  # in each log, the first time that the running bundle was not fitted to


def gather(bundle: Bundle, folder: Path, given: Sequence[Any], site: Site, say: Say) -> Gathered:
    """`folder` is the bundle's."""
    origin = bundle.origin
    options = msgspec.convert(origin.options, LogOptions, dec_hook=lambda _, path: _find(path, folder, given))
    offered = {one.digest: source for source in given if (one := used_log(source)).path}
    old = [offered.get(used.digest) or _find(used.path, folder, given) for used in origin.logs if used.path]
    if len(old) < len(origin.logs):
        say("The bundle was trained on a dataframe. Give that again, or it is left out.")
    known = {Path(path).resolve() for path in old}
    new = [one for one in given if not used_log(one).path or Path(one).resolve() not in known]
    logs, new_from = [], list[int | None]()
    for sources, is_old in ((old, True), (new, False)):
        for log in _read(sources, options, is_old, site, say):
            logs.append(_in_classes(log, bundle.network.classes))
            if log.dated and origin.until is not None:
                new_from.append(origin.until + 1)
            else:
                new_from.append(None if is_old else int(log.times[0]))
            if is_old and options.events and origin.until and not log.site and (labels := logs[-1].labels):
                # The file of events speaks for the log as it was, not for what has been added.
                labels.codes[
                    (log.times > origin.until) & ~np.isin(labels.codes, bundle.network.classes.alarms)
                ] = UNLABELLED
    return Gathered([*old, *new], options, logs, new_from)


def _find(path: str | None, folder: Path, given: Sequence[Any]) -> Path:
    """As it was typed, from here or from the bundle's folder; or else by its name."""
    typed = Path(path or "")
    named = [Path(one) for one in given if used_log(one).path and Path(one).name == typed.name]
    for place in (typed, folder / typed, *named, folder / typed.name):
        if place.is_file():
            return place
    raise MotefuseError(f"The bundle was trained with {typed}, which is not there. Put it beside the bundle.")


def _read(sources: Sequence[Any], options: LogOptions, is_old: bool, site: Site, say: Say) -> list[Log]:
    recorded = [one for one in sources if used_log(one).path and is_recording(Path(one))]
    others = [one for one in sources if not any(one is each for each in recorded)]
    logs = []
    if others and is_old:
        logs = read_logs(others, options, site.channels)
    elif others:
        options = replace(options, events=None, exclude=None, ignore=())
        try:
            logs = read_logs(others, options, site.channels)
        except MotefuseError as error:
            logs = read_logs(others, replace(options, label=None), site.channels)
            say(f"Taking the new logs as not reviewed. {error}")
    if recorded:
        logs += read_logs(
            recorded, replace(options if is_old else LogOptions(), label=None, ignore=()), site.channels
        )
    for log in logs:
        for note in log.notes:
            say(f"{log.name}: {note}")
    return separate(logs)


def _in_classes(log: Log, classes: Classes) -> Log:
    if log.labels is None:
        codes = np.full(len(log.times), UNLABELLED, np.int32)
    elif log.site:
        quiet = min(set(range(len(classes.names))) - set(classes.alarms))
        codes = np.array([quiet, classes.alarms[-1], UNLABELLED], np.int32)[log.labels.codes]
    else:
        codes = row_classes(log, classes)
    return replace(log, labels=Labels(classes.names, codes))
