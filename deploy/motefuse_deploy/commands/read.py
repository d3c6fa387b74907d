"""The `read` command."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

import click

from motefuse.errors import MotefuseError
from motefuse_deploy import flags

if TYPE_CHECKING:
    from motefuse.mqtt.address import Address

_NODES_SECONDS = 2.0  # at most, for the nodes to answer and the head to pass that on


@click.command()
@flags.broker_flags
@flags.cluster_flag
def read(address: "Address", cluster: str) -> None:
    """Show each channel's latest reading, with its age.

    Nodes that are awake are first asked for the readings of their last tick. A sleeping node's are those of
    its last report.
    """
    from motefuse.head.requests import Read, ReadStatus
    from motefuse.mqtt import topics
    from motefuse_deploy.operating.connection import Operator
    from motefuse_deploy.operating.reading_lines import has_awaited, reading_lines
    from motefuse_deploy.printing import printable, say

    topic = topics.values(cluster)
    with Operator(address, [cluster], [topic]) as operator:
        status = operator.ask(cluster, Read(), ReadStatus)
        operator.wait(lambda: has_awaited(operator, cluster, status), _NODES_SECONDS)
        if topic not in operator.latest:
            raise MotefuseError(
                f"The broker does not let the head publish to {topic}, or this user read it. Allow that in "
                "its access list, or run `motefuse provision` again."
            )
        lines = reading_lines(operator, cluster, datetime.now(UTC))
    for line in lines.values():
        click.echo(printable(line))
    for node in status.lorawan_nodes:
        say(f"Node {node} is on LoRaWAN, so it is not asked. Any readings of it are those that it last sent.")
    if not lines:
        click.echo(f"No reading of {cluster} has reached the head. `motefuse doctor` checks the nodes.")
