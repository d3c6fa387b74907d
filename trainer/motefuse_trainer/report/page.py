"""Putting the report together as one file."""

from collections import Counter
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from plotly.offline import get_plotlyjs

from motefuse.bundle import Bundle
from motefuse.description import describe
from motefuse.durations import duration
from motefuse.files.atomic import write_atomically
from motefuse.network import Network
from motefuse_trainer import figures
from motefuse_trainer.evaluation import Evaluation, LabelledLog, trial_share
from motefuse_trainer.logs.log import time_text
from motefuse_trainer.report import battery, ramps
from motefuse_trainer.report.incident_list import list_entry
from motefuse_trainer.report.traces import Decided, log_name, traces
from motefuse_trainer.report.trade_offs import TradeOffs

_SCRIPTS = ("charts.js", "review.js", "page.js")


def write_report(
    path: Path,
    bundle: Bundle,
    labelled: Sequence[LabelledLog],
    results: Sequence[Decided],
    evaluation: Evaluation,
    notes: Sequence[str],
    training: object = None,
) -> None:
    """Write the report for a bundle's evaluation on some logs, with the notes that were made on the way.

    Give `training` if the bundle was fitted to these logs. The page then shows that result's verdict and
    held-out figures, and warns that the other figures are in-sample.
    """
    network, site = bundle.network, bundle.network.site
    running_days = sum(one.timeline.running().sum() for one in labelled) * site.period_seconds / 86_400
    rates = np.sum([result.node_messages for result in results], axis=0) / running_days
    share = trial_share(labelled)
    sent = [result.sent for result in results if result.sent]
    trade_offs = TradeOffs(network, [one.latest(share) for one in labelled], sent)
    can_trade = evaluation.events > 0 and network.is_trained
    sensitivity = trade_offs.by_sensitivity() if can_trade else []
    message_rate = trade_offs.by_message_rate() if can_trade else []
    losses = trade_offs.without_each_node()
    caused = Counter(
        node for one in evaluation.incidents for node in {site.channels[name].node for name in one.cause}
    )

    page = _template().render(
        scripts=[get_plotlyjs(), *((files(__package__) / name).read_text("utf-8") for name in _SCRIPTS)],
        bundle=describe(bundle),
        logs=[(log_name(one), *time_text(one.log.time_column(one.log.times[[0, -1]]))) for one in labelled],
        training=training,
        score=evaluation,
        notes=notes,
        figures=figures,
        share=share,
        gives_probability=network.model_class.gives_probability,
        sensitivity=sensitivity,
        message_rate=message_rate,
        losses=losses,
        caused=caused,
        ranked_nodes=_ranked_nodes(network, losses, caused),
        nodes={
            node: {
                "messages_a_day": rate,
                "noticed_within": duration(site.node_timeout_ticks(node) * site.period_seconds),
                "is_on_lorawan": node in site.modems(),
                "lives": battery.lives(network, node, rate),
            }
            for node, rate in zip(site.node_channels(), rates, strict=True)
        },
        boards=battery.BOARDS,
        assumptions=battery.ASSUMPTIONS,
        ramps={
            name: ramps.slowest_ramp(rule, channel, site.period_seconds)
            for (name, channel), rule in zip(site.channels.items(), network.rules, strict=True)
        },
        data=traces(network, labelled, results, evaluation.incidents)
        | {
            "labelled": any(one.log.labels for one in labelled),
            "airtime_seconds_a_day": evaluation.airtime_seconds_a_day,
            "every_reading_airtime_seconds_a_day": evaluation.every_reading_airtime_seconds_a_day,
            "downlinks_a_day": evaluation.downlinks_a_day,
            "incidents": [list_entry(network, labelled, one) for one in evaluation.incidents],
            "channel_order": _channel_order(network, evaluation),
            "curves": {
                "sensitivity": [(p.result.false_alarms_per_day, p.result.recall, p.own) for p in sensitivity],
                "message_rate": [
                    (p.result.messages / max(p.result.days, 1e-9) / len(rates), p.result.recall, p.own)
                    for p in message_rate
                ],
            },
        },
    )
    write_atomically(path, page.encode(errors="replace"))


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["duration"] = duration
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("page.html")


def _ranked_nodes(network: Network, losses: dict[str, Evaluation], caused: Counter[str]) -> list[str]:
    """By the score that is left without each, then by the incidents that it caused, then by reliance."""
    nodes, reliance = network.site.node_channels(), np.array(network.policy.reliance)

    def rank(node: str) -> tuple[Any, ...]:
        left = round(losses[node].mcc, 3) if node in losses else np.inf
        return left, -caused[node], -reliance[nodes[node]].sum()

    return sorted(nodes, key=rank)


def _channel_order(network: Network, evaluation: Evaluation) -> list[int]:
    """The channels' positions, by the incidents that each caused, and then by reliance."""
    caused = Counter(name for one in evaluation.incidents for name in one.cause)
    names, reliance = list(network.site.channels), network.policy.reliance
    return sorted(range(len(names)), key=lambda at: (-caused[names[at]], -reliance[at]))
