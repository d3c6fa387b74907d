"""`watch`: clusters, their reasons and their nodes, as text."""

from collections.abc import Iterator, Sequence

import click

from motefuse.mqtt import topics
from motefuse_deploy.operating.cluster_state import NodeStatus, View, local_time
from motefuse_deploy.operating.connection import Connection
from motefuse_deploy.printing import printable

_COLOURS = {"alarm": "red", "unknown": "yellow", "clear": "green"}  # the most urgent first
_MOST_DETAILED = 8  # clusters; with more, healthy nodes are left out


def screen(connection: Connection, clusters: Sequence[str]) -> list[str]:
    """With no clusters named, all that the broker knows."""
    if not connection.link.up:
        return [f"{_word('unknown')}  no connection to the broker: {printable(connection.link.fault)}"]
    found = {topic.split("/")[1] for topic in connection.latest if topic.endswith(f"/{topics.DECISION}")}
    views = [View.of(connection, cluster) for cluster in clusters or sorted(found)]
    views.sort(key=lambda view: (view.decision != "alarm", view.decision == "clear"))
    lines = [line for view in views for line in _lines(connection, view, len(views) <= _MOST_DETAILED)]
    return lines or ["No cluster has a decision at this broker."]


def _word(decision: str) -> str:
    return click.style(printable(decision).ljust(7), fg=_COLOURS.get(decision), bold=True)


def _lines(connection: Connection, view: View, detailed: bool) -> Iterator[str]:
    heard, status = view.heard, view.status
    if view.absence or heard is None:
        yield f"{_word('unknown')}  {printable(f'{view.cluster}: {view.absence}')}"
        return
    chance = "" if heard.probability is None else f", probability {heard.probability:.0%}"
    yield (
        f"{_word(heard.decision)}  "
        f"{printable(f'{view.cluster}{chance}, bundle {heard.model}, head {heard.head}')}"
    )
    notes = [f"because of {', '.join(heard.because)}"] if heard.because else []
    if status:
        notes += [f"missing {', '.join(status.missing)}"] * bool(status.missing)
        notes += ["not acknowledged"] * status.unacknowledged
        notes += ["collecting, with hard limits only"] * (not status.trained)
        notes += [f"collecting until {local_time(until)}" for until in [status.collecting_until] if until]
        notes += [
            f"{'everything' if name == '*' else name} is paused until {local_time(until)}"
            for name, until in status.paused.items()
        ]
        notes += [f"drift: {name} {how}" for name, how in status.drift.items()]
        notes += [f"changing to bundle {status.pushing.bundle}"] if status.pushing else []
        width = max(map(len, status.nodes), default=0)
        for node, health in status.nodes.items():
            if detailed or health != "ok":
                own = connection.decoded(topics.node_status(view.cluster, node), NodeStatus) or NodeStatus(
                    None
                )
                extras = [
                    f"{value:g} {unit}"
                    for value, unit in ((own.signal_dbm, "dBm"), (own.battery_volts, "V"))
                    if value
                ]
                notes.append(
                    f"node {node:{width}}  {', '.join([health, *extras, *['safe mode'] * own.safe_mode])}"
                )
    yield from (f"{'':9}{printable(note)}" for note in notes)
