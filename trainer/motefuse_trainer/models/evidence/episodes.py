"""Listing a network's alarms on logs that nobody has labelled, for a person to confirm."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from motefuse.arrays import Longs
from motefuse.codes import ALARM
from motefuse.network import Network
from motefuse_node.rule.evidence import NAT
from motefuse_node.rule.word import BIT, FLAG_BITS, TRIPPED
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.dataset.timeline import lay_out
from motefuse_trainer.fitting.features import channel_words
from motefuse_trainer.logs.log import Log
from motefuse_trainer.replay.matching import alarm_episodes
from motefuse_trainer.replay.network import replay


def unusual_episodes(network: Network, dataset: Dataset, logs: Sequence[Log]) -> pl.DataFrame:
    """The network's alarms on its own training logs, as spans that `--events` reads."""
    words = (channel_words(dataset, channel, rule) for channel, rule in enumerate(network.rules))
    fired = np.array([(own & (BIT | TRIPPED) != 0) | (own >> FLAG_BITS > NAT) for own in words])
    names = np.array(list(network.site.channels))
    frames = []
    for log, part in zip(logs, dataset.recordings, strict=True):
        alarm = replay(network, dataset.counts[:, part]).decisions == ALARM
        spans = unusual_ticks(network, alarm_episodes(alarm))
        rows = (np.searchsorted(lay_out(log, network.site).row_ticks, spans, "right") - 1).clip(0)
        # Text that starts with a word, or with ./, is never taken for a spreadsheet's formula.
        notes = [
            "unusual " + ", ".join(names[fired[:, part][:, first : last + 1].any(axis=1)])
            for first, last in spans
        ]
        frame = pl.DataFrame(
            {"start": log.time_column(log.times[rows[:, 0]]), "end": log.time_column(log.times[rows[:, 1]])}
        ).with_columns(note=pl.Series(notes, dtype=pl.String))
        frames.append(frame.with_columns(log=pl.lit(f"./{Path(log.name).name}")) if logs[1:] else frame)
    return pl.concat(frames, how="vertical_relaxed")


def unusual_ticks(network: Network, alarms: Longs) -> Longs:
    """The first and last unusual tick of each alarm episode, `[episodes, 2]`."""
    rule = network.rules[0]
    delay = rule.rise_ticks - 1 + (rule.evidence.stride if rule.evidence else 0)
    # An episode began before it had lasted long enough to count, and ended before the alarm did.
    return np.maximum.accumulate((alarms - [delay, network.policy.clear_ticks]).clip(0), axis=1)
