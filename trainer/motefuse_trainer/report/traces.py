"""The report's time series of readings, events and decisions, downsampled to keep the page small."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from motefuse.arrays import Flags, Ints
from motefuse.codes import ALARM, UNKNOWN
from motefuse.network import Network
from motefuse.site.schema import Site
from motefuse_node.rule.counts import COUNT_LIMIT, FAILED
from motefuse_trainer.dataset.signals import signals_of
from motefuse_trainer.evaluation import LabelledLog
from motefuse_trainer.replay.network import Replay
from motefuse_trainer.windows import joined, runs

MOST_CHANNELS = 16
_MOST_POINTS = 300_000  # over all channels and recordings
_MOST_SPANS = 5000


def traces(
    network: Network, labelled: Sequence[LabelledLog], results: Sequence[Replay]
) -> list[dict[str, Any]]:
    """Positions are in ticks. A bucket keeps its lowest and highest count, so no spike is lost."""
    channels = list(network.site.channels.items())
    shown = sorted(
        np.argsort([-each for each in network.policy.reliance], kind="stable")[:MOST_CHANNELS].tolist()
    )
    bucket = -(-sum(one.timeline.ticks for one in labelled) * len(shown) // _MOST_POINTS)
    return [
        {
            "name": one.log.name,
            "dated": one.log.dated,
            "zone": one.log.zone,
            "period": network.site.period_seconds,
            "ticks": one.timeline.ticks,
            "bucket": bucket,
            "clock": _clock(one, network.site.period_seconds),
            "events": _spans(one.event),
            "alarms": _spans(result.decisions == ALARM),
            "unknown": _spans(result.decisions == UNKNOWN),
            "channels": [
                {
                    "name": channels[at][0]
                    + (", increase per tick" if channels[at][1].kind == "total" else ""),
                    "unit": channels[at][1].unit,
                    "resolution": channels[at][1].resolution,
                }
                | _envelope(_drawn(network.site, one.timeline.counts, at), bucket)
                for at in shown
            ],
        }
        for one, result in zip(labelled, results, strict=True)
    ]


def _drawn(site: Site, counts: Ints, position: int) -> Ints:
    """A channel's counts, or a total's increases, which its ever growing level would hide."""
    channel = list(site.channels.values())[position]
    if channel.kind != "total":
        return counts[position, :]
    alone = Site(period_seconds=site.period_seconds, channels={"total": channel})
    return signals_of(alone, counts[[position]])[0, :]


def _clock(one: LabelledLog, period_seconds: float) -> list[tuple[int, float]]:
    """The time in seconds at the first tick, and again after each outage that the timeline has shortened."""
    ticks, seconds = one.timeline.row_ticks, one.log.times / 1e6
    rows = np.append(0, np.flatnonzero(np.diff(seconds - ticks * period_seconds) > 2 * period_seconds) + 1)
    return list(zip(ticks[rows].tolist(), seconds[rows].tolist(), strict=True))


def _spans(flags: Flags) -> list[list[int]]:
    spans = runs(flags)
    if len(spans) > _MOST_SPANS:
        # Join those with the smallest gaps between them.
        kept = np.sort(np.argsort(spans[:-1, 1] - spans[1:, 0])[: _MOST_SPANS - 1])
        spans = joined(spans, kept)
    return list(spans.tolist())


def _envelope(counts: Ints, bucket: int) -> dict[str, list[int | None]]:
    starts = np.arange(0, len(counts), bucket)
    highs = np.maximum.reduceat(counts, starts)
    lows = np.minimum.reduceat(np.where(counts > FAILED, counts, COUNT_LIMIT), starts)
    return {
        "low": [
            low if high > FAILED else None for low, high in zip(lows.tolist(), highs.tolist(), strict=True)
        ],
        "rise": np.maximum(highs - lows, 0).tolist(),
    }
