"""What the head's parts return when something has happened. `dispatch` hands each to those that need it."""

from collections.abc import Mapping
from dataclasses import dataclass

from motefuse.head.detection.cluster import Cluster
from motefuse.head.detection.verdict import Verdict


@dataclass(frozen=True)
class Event:
    cluster: Cluster


@dataclass(frozen=True)
class Decided(Event):
    """There is a decision to publish. It may repeat the last one."""

    verdict: Verdict


@dataclass(frozen=True)
class Requested(Event):
    """An operator has asked for something."""

    verb: str
    payload: bytes


@dataclass(frozen=True)
class StatusChanged(Event):
    """The cluster's status may differ from the one that was published."""


@dataclass(frozen=True)
class RulesChanged(Event):
    """The cluster's nodes need their rules again, and its channels and their sources may have changed."""


@dataclass(frozen=True)
class BundleSwitched(Event):
    """Another bundle decides the cluster from now on."""


@dataclass(frozen=True)
class UploadsWanted(Event):
    """The signal that asks the cluster's nodes for their raw readings has changed."""

    signal: bytes


@dataclass(frozen=True)
class ReadingsWanted(Event):
    """An operator has asked for the readings of the nodes that are awake."""


@dataclass(frozen=True)
class RivalHeard(Event):
    """Another head has published a decision for the cluster."""

    head_name: str


@dataclass(frozen=True)
class HistoryChanged(Event):
    """The cluster's state should be written to the disk now."""


@dataclass(frozen=True)
class ReceiptDue(Event):
    """A node needs to hear what the head has of its reports or its upload, once that is on the disk."""

    node: str
    receipt: Mapping[str, int]
    for_upload: bool = False


@dataclass(frozen=True)
class AcceptanceHeard(Event):
    """A node that was asked to accept a level has reported the number of the last `accept` that it did."""

    node: str
    epoch: int


@dataclass(frozen=True)
class NodeStatusHeard(Event):
    """A node's status or last will has come. The cluster may have no such node."""

    node: str
    payload: bytes
    retained: bool


@dataclass(frozen=True)
class NodeStatusDue(Event):
    """A LoRaWAN node has a new status, which the head publishes for it."""

    node: str
    payload: bytes


@dataclass(frozen=True)
class StrangerHeard(Event):
    """A node that the cluster does not have has reported."""

    node: str


def decided(cluster: Cluster, verdict: Verdict | None) -> list[Event]:
    return [Decided(cluster, verdict)] if verdict else []
