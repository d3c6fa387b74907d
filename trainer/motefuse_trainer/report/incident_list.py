"""The report's list of events, misses and alarms."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from motefuse.durations import duration
from motefuse.network import Network
from motefuse_trainer.evaluation import LabelledLog
from motefuse_trainer.models.evidence.episodes import unusual_ticks
from motefuse_trainer.replay.incidents import Incident, tick_times


def list_entry(network: Network, labelled: Sequence[LabelledLog], incident: Incident) -> dict[str, Any]:
    """Its `start` and `end` are the times of its first and last tick, in milliseconds."""
    one, period, names = (
        labelled[incident.recording],
        network.site.period_seconds,
        list(network.site.channels),
    )
    ticks = np.array([incident.start_tick, incident.end_tick - 1])
    if incident.kind == "alarm":  # the reader may save it as an event, so it spans what was unusual
        ticks = unusual_ticks(network, np.array([[incident.start_tick, incident.end_tick]]))[0]
    start, end = (tick_times(one.log, one.timeline.row_ticks, period, ticks) / 1000).tolist()
    causes = [", ".join(incident.cause)] if incident.cause else []
    if incident.already_on:
        causes.append("the alarm was already on")
    return {
        "kind": "unusual" if incident.kind == "alarm" else incident.kind,
        "recording": incident.recording,
        "start": start,
        "end": end,
        "length": duration((ticks[1] - ticks[0] + 1) * period),
        "delay": None if incident.delay_seconds is None else duration(incident.delay_seconds),
        "cause": "; ".join(causes) or ("no alarm" if incident.kind == "missed" else "no single channel"),
        "causes": [names.index(name) for name in incident.cause],
    }
