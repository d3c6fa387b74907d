"""The report's time series: readings, thresholds, events and decisions, in the form that `page.js` takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from motefuse.arrays import Codes, Flags, Ints, Longs
from motefuse.codes import ALARM, CERTAIN, UNKNOWN
from motefuse.network import Network
from motefuse.rules import Rule
from motefuse.site.schema import Channel, Site
from motefuse_node.rule.counts import FAILED
from motefuse_node.rule.evidence import NAT
from motefuse_trainer.dataset.signals import signal_of
from motefuse_trainer.evaluation import LabelledLog
from motefuse_trainer.parallel import map_on_cores
from motefuse_trainer.replay.incidents import Incident, tick_times
from motefuse_trainer.replay.network import Replay
from motefuse_trainer.replay.recorded_nodes import RecordedNodes
from motefuse_trainer.report.packing import Arrays, Detail, SeriesPacker
from motefuse_trainer.report.thresholds import LINE_PARTS, bit_thresholds, fixed_levels, workings

MOST_READINGS = 8_000_000  # ticks times channels, over all recordings
_MOST_WORKINGS = 1_500_000  # ticks times the channels that caused an incident
_GAP_FACTOR = 1.5  # times a channel's usual time between readings


@dataclass(frozen=True, eq=False)
class Decided:
    """The part of a replay that the report shows. It takes a third of the memory."""

    decisions: Codes
    probability: NDArray[np.int16]
    node_messages: Longs
    sent: RecordedNodes | None  # if the replay kept the nodes' reports

    @classmethod
    def of(cls, result: Replay) -> "Decided":
        sent = result.nodes if isinstance(result.nodes, RecordedNodes) else None
        return cls(result.decisions, result.probability.astype(np.int16), result.node_messages, sent)


def traces(
    network: Network,
    labelled: Sequence[LabelledLog],
    results: Sequence[Decided],
    incidents: Sequence[Incident],
) -> dict[str, Any]:
    """Return the `recordings`, and the `arrays` that their series name by key."""
    arrays, ticks = Arrays(), sum(one.timeline.ticks for one in labelled)
    channels, causes = len(network.rules), len({name for one in incidents for name in one.cause})
    details = (
        Detail.within(MOST_READINGS, ticks, channels, len(incidents)),
        Detail.within(_MOST_WORKINGS, ticks, causes, len(incidents)),
    )
    recordings = [
        _recording(network, one, result, [own for own in incidents if own.recording == at], arrays, details)
        for at, (one, result) in enumerate(zip(labelled, results, strict=True))
    ]
    return {
        "recordings": recordings,
        "arrays": dict(sorted(arrays.packed.items())),
        "summarised": details[0].bucket_ticks > 1,
    }


def log_name(one: LabelledLog) -> str:
    return Path(one.log.name).name.encode(errors="replace").decode()


def _recording(
    network: Network,
    one: LabelledLog,
    result: Decided,
    incidents: Sequence[Incident],
    arrays: Arrays,
    details: tuple[Detail, Detail],
) -> dict[str, Any]:
    site, timeline = network.site, one.timeline
    times_of = partial(tick_times, one.log, timeline.row_ticks, site.period_seconds)
    start, end = times_of(np.array([0, max(1, timeline.ticks - 1)])) / 1000
    edges = [tick for own in incidents for tick in (own.start_tick, own.end_tick)]
    edges += [own.start_tick + round((own.delay_seconds or 0) / site.period_seconds) for own in incidents]
    packer, workings_packer = (
        SeriesPacker(arrays, timeline.ticks, times_of, detail, edges) for detail in details
    )
    causes, names = {name for own in incidents for name in own.cause}, list(site.channels)

    def lane(at: int) -> dict[str, Any]:
        channel, rule, counts = site.channels[names[at]], network.rules[at], timeline.counts[at]
        drawn = _drawn(site, channel, counts)
        packed = packer.series(
            drawn, (drawn > FAILED) & ~_in_gap(one, names[at], channel), channel.resolution
        )
        packed |= _labels(names[at], channel, rule)
        return packed | (
            _workings(names[at], channel, rule, counts, workings_packer) if names[at] in causes else {}
        )

    bands = {"event": packer.spans(one.event)} if one.log.labels else {}
    bands["alarm"] = packer.spans(result.decisions == ALARM)
    bands["unknown"] = packer.spans(result.decisions == UNKNOWN)
    return {
        "name": log_name(one),
        "dated": one.log.dated,
        "zone": one.log.zone,
        "start": start,
        "end": end,
        "step": site.period_seconds * 1000,
        "bands": [{"name": name, "kind": name, "spans": spans} for name, spans in bands.items()],
        "probability": _probability(network, result, packer),
        "channels": map_on_cores(lane, range(len(names)), timeline.ticks),
    }


def _drawn(site: Site, channel: Channel, counts: Ints) -> Ints:
    """A channel's counts, or a total's increases, which its ever growing level would hide."""
    if channel.kind != "total":
        return counts
    return signal_of(channel, site.period_seconds, counts)


def _in_gap(one: LabelledLog, name: str, channel: Channel) -> Flags:
    """Flag the ticks in which the log lacks a reading that was due. A timeline holds the last one there."""
    gap = np.zeros(one.timeline.ticks, np.bool_)
    logged = one.log.series(name).logged if not channel.sum and one.log.has(name) else None
    ticks = one.timeline.row_ticks if logged is None else one.timeline.row_ticks[logged]
    spacing = np.subtract(ticks[1:], ticks[:-1], dtype=np.int32)
    if channel.on_change or spacing.max(initial=0) <= 1:
        return gap
    usual = int(np.median(spacing[spacing > 0], overwrite_input=True))
    for before in np.flatnonzero(spacing > _GAP_FACTOR * usual).tolist():
        gap[ticks[before] + usual : ticks[before + 1]] = True
    return gap


def _labels(name: str, channel: Channel, rule: Rule) -> dict[str, Any]:
    return {
        "name": name,
        "unit": f"{channel.unit} per tick".strip() if channel.kind == "total" else channel.unit,
        "decimals": min(20, max(0, -int(Decimal(f"{channel.resolution:.7g}").as_tuple().exponent))),
        "levels": [
            {"name": level.name, "kind": level.kind, "value": level.counts * channel.resolution}
            for level in fixed_levels(rule)
        ],
    }


def _workings(name: str, channel: Channel, rule: Rule, counts: Ints, packer: SeriesPacker) -> dict[str, Any]:
    worked = workings(rule, counts)
    lines = [
        packer.series(line.parts, worked.known, channel.resolution / LINE_PARTS)
        | {"name": line.name, "kind": line.kind}
        for line in worked.lines
    ]
    if worked.evidence is None:
        return {"lines": lines}
    levels = [{"name": "threshold", "kind": "threshold", "value": one / NAT} for one in bit_thresholds(rule)]
    labels = {"name": f"Evidence from {name}", "unit": "nats", "decimals": 2, "levels": levels}
    return {"lines": lines, "evidence": packer.series(worked.evidence, worked.known, 1 / NAT) | labels}


def _probability(network: Network, result: Decided, packer: SeriesPacker) -> dict[str, Any] | None:
    if not (network.model_class.gives_probability and network.is_trained):
        return None
    low, high = network.policy.low, network.policy.high
    levels = [{"name": "alarm threshold", "kind": "threshold", "value": low / CERTAIN}]
    if low + 1 < high <= CERTAIN:
        levels.append({"name": "alarm at once", "kind": "limit", "value": high / CERTAIN})
    labels = {"name": "Probability of an event", "unit": "", "decimals": 4, "range": [-0.06, 1.06]}
    series = packer.series(result.probability.astype(np.int32), result.decisions != UNKNOWN, 1 / CERTAIN)
    return series | labels | {"levels": levels}
