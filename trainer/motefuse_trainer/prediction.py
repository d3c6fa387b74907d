"""A network's decision at each time in a log."""

import numpy as np
import polars as pl

from motefuse.codes import ALARM, CERTAIN, DECISION_NAMES, UNKNOWN
from motefuse.network import Network
from motefuse_trainer.dataset.timeline import lay_out
from motefuse_trainer.logs.log import Log
from motefuse_trainer.replay.network import replay


def predict_on_log(network: Network, log: Log) -> pl.DataFrame:
    """`time`, `decision`, `probability`, `messages` since the row before, any classes, and `because`."""
    timeline = lay_out(log, network.site)
    result = replay(network, timeline.counts, explain=True)
    decisions = result.decisions[timeline.row_ticks]
    probability = np.where(decisions == UNKNOWN, np.nan, result.probability[timeline.row_ticks] / CERTAIN)
    rows = pl.DataFrame(
        {
            "time": log.time_column(),
            "decision": pl.Series(DECISION_NAMES, dtype=pl.Enum(DECISION_NAMES)).gather(decisions),
            "probability": pl.Series(probability, nan_to_null=True),
            "messages": np.diff(result.messages.cumsum()[timeline.row_ticks], prepend=0),
        }
    )
    causes = pl.Series("because", [", ".join(own) for own in result.causes.channels], pl.String)
    because = causes.gather(np.searchsorted(result.causes.ticks, timeline.row_ticks, "right") - 1)
    because = because.set(pl.Series(decisions != ALARM), "")
    if not (names := network.graded_classes):
        return rows.with_columns(because)
    chances, unknown = result.class_probabilities[timeline.row_ticks], pl.Series(decisions == UNKNOWN)
    columns = [pl.Series("class", names).gather(network.named_class(chances, decisions))]
    columns += [
        pl.Series(f"probability_{name}", own / CERTAIN) for name, own in zip(names, chances.T, strict=True)
    ]
    return rows.with_columns(*(column.set(unknown, None) for column in columns), because)
