"""Putting the report together as one file."""

from collections.abc import Sequence
from pathlib import Path

import jinja2
import numpy as np

from motefuse.bundle import Bundle
from motefuse.codes import OFF
from motefuse.description import describe
from motefuse.durations import duration
from motefuse.files.atomic import write_atomically
from motefuse_trainer.evaluation import LabelledLog, score_results, trial_share
from motefuse_trainer.replay.network import replay
from motefuse_trainer.report import battery_and_ramps, trade_offs
from motefuse_trainer.report.traces import traces


def write_report(
    path: Path, bundle: Bundle, labelled: Sequence[LabelledLog], training: object = None
) -> None:
    """Write the report for a bundle on some logs.

    Give `training` if the bundle was fitted to these logs. The page then shows that result's held-out
    figures, and warns that the other figures are in-sample.
    """
    network, site = bundle.network, bundle.network.site
    results = [replay(network, one.timeline.counts) for one in labelled]
    running_days = (
        sum((one.timeline.counts != OFF).any(axis=0).sum() for one in labelled) * site.period_seconds / 86_400
    )
    rates = np.sum([result.node_messages for result in results], axis=0) / running_days
    share = trial_share(labelled)
    ends = [one.latest(share) for one in labelled]
    overall = score_results(network, labelled, results)
    sensitivity, message_rate = (
        trade_offs.by_sensitivity(network, ends),
        trade_offs.by_message_rate(network, ends),
    )

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["duration"] = duration
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    page = environment.get_template("page.html").render(
        bundle=describe(bundle),
        training=training,
        score=overall,
        has_events=overall.events > 0,
        share=share,
        sensitivity=sensitivity,
        message_rate=message_rate,
        losses=trade_offs.without_each_node(network, ends),
        nodes={
            node: battery_and_ramps.node_costs(network, node, rate)
            for node, rate in zip(site.node_channels(), rates, strict=True)
        },
        assumptions=battery_and_ramps.ASSUMPTIONS,
        ramps={
            name: battery_and_ramps.slowest_ramp(rule, channel, site.period_seconds)
            for (name, channel), rule in zip(site.channels.items(), network.rules, strict=True)
        },
        data={
            "recordings": traces(network, labelled, results),
            "curves": {
                "sensitivity": [(p.result.false_alarms_per_day, p.result.recall, p.own) for p in sensitivity],
                "message_rate": [
                    (p.result.messages / max(p.result.days, 1e-9) / len(rates), p.result.recall, p.own)
                    for p in message_rate
                ],
            },
        },
    )
    write_atomically(path, page.encode())
