"""Listing a network's alarms on logs that nobody has labelled, for a person to confirm."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from motefuse.codes import ALARM
from motefuse.network import Network
from motefuse_node.rule.evidence import NAT
from motefuse_node.rule.word import BIT, FLAG_BITS, TRIPPED
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.dataset.timeline import lay_out
from motefuse_trainer.fitting.features import channel_words
from motefuse_trainer.logs.log import Log
from motefuse_trainer.replay.matching import EPISODE_GAP_TICKS
from motefuse_trainer.replay.network import replay
from motefuse_trainer.windows import runs, trailing_max


def unusual_episodes(network: Network, dataset: Dataset, logs: Sequence[Log]) -> pl.DataFrame:
    """The network's alarms on its own training logs, as spans that `--events` reads."""
    words = (channel_words(dataset, channel, rule) for channel, rule in enumerate(network.rules))
    fired = np.array([(own & (BIT | TRIPPED) != 0) | (own >> FLAG_BITS > NAT) for own in words])
    first_rule = network.rules[0]
    delay = first_rule.rise_ticks - 1 + (first_rule.evidence.stride if first_rule.evidence else 0)
    names = np.array(list(network.site.channels))
    frames = []
    for log, part in zip(logs, dataset.recordings, strict=True):
        alarm = replay(network, dataset.counts[:, part]).decisions == ALARM
        spans = runs(trailing_max(np.append(alarm, [False] * EPISODE_GAP_TICKS), EPISODE_GAP_TICKS + 1))
        # An episode began before it had lasted long enough to count, and ended before the alarm did.
        spans -= [delay, EPISODE_GAP_TICKS + network.policy.clear_ticks]
        spans = np.maximum.accumulate(spans.clip(0), axis=1)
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
