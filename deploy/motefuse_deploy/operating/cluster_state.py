"""Read a cluster's current state from its retained MQTT messages.

A decision counts as `unknown` if it has expired, or if its head is offline.
"""

from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec

from motefuse.head.requests import ClusterStatus, Moment
from motefuse.mqtt import topics
from motefuse_deploy.operating.connection import Connection
from motefuse_node.config import OFFLINE, ONLINE


class PublishedDecision(msgspec.Struct):
    """The fields of a decision message that the commands use."""

    time: Moment
    expires: Moment
    seq: int | None
    head: str
    decision: str
    probability: float | None
    model: str
    because: list[str]


class NodeStatus(msgspec.Struct):
    """The fields of a node's status message that the commands use."""

    rules: int | None
    refused: str | None = None
    safe_mode: bool = False
    signal_dbm: float | None = None
    battery_volts: float | None = None


@dataclass(frozen=True)
class ClusterState:
    cluster: str
    published: PublishedDecision | None  # the last decision
    status: ClusterStatus | None
    absence: str  # why no live head is deciding for the cluster; empty if one is
    online_head: str | None  # the cluster's head if it says that it is online, even with no decision

    @classmethod
    def of(cls, connection: Connection, cluster: str) -> "ClusterState":
        published = connection.decoded(topics.decision(cluster), PublishedDecision)
        if published is None:
            absence = "no decision is at the broker"
        elif published.seq is None or connection.latest.get(topics.head_status(published.head)) == OFFLINE:
            absence = f"the head {published.head} is offline"
        elif published.expires < datetime.now(UTC):
            absence = f"the last decision of the head {published.head} has expired"
        else:
            absence = ""
        status = connection.decoded(topics.status(cluster), ClusterStatus)
        names = [one.head for one in (published, status) if one]
        online = [
            name for name in names if not absence or connection.latest.get(topics.head_status(name)) == ONLINE
        ]
        return cls(cluster, published, status, absence, next(iter(online), None))

    @property
    def decision(self) -> str:
        return self.published.decision if self.published and not self.absence else "unknown"


def local_time(moment: datetime | float) -> str:
    moment = moment if isinstance(moment, datetime) else datetime.fromtimestamp(moment, UTC)
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"
