"""A cluster's readings as lines of text, for `watch` and `read`."""

from datetime import datetime

from motefuse.head.requests import ReadStatus
from motefuse.head.values.value import Values, describe_value
from motefuse.mqtt import topics
from motefuse_deploy.operating.connection import Connection


def has_awaited(connection: Connection, cluster: str, status: ReadStatus) -> bool:
    """Whether all the readings that a `read` can bring have come."""
    if (values := connection.decoded(topics.values(cluster), Values)) is None or status.awaited is None:
        return False
    return all(name in values and values[name].time >= time for name, time in status.awaited.items())


def reading_lines(connection: Connection, cluster: str, now: datetime) -> dict[str, str]:
    """A line for each channel, by its name. It is not yet safe to print."""
    values = connection.decoded(topics.values(cluster), Values) or {}
    width = max(map(len, values), default=0)
    return {name: f"{name:{width}}  {describe_value(value, now)}" for name, value in values.items()}
