"""What a node has yet to send, and whether it may send it now."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from motefuse_node.channels import Channels

_SAVED = ("boot", "sequence", "muted_ticks", "pending")


class Outbox:
    """A message is due, then queued on the transport, then acknowledged. `pending` spans all of that.

    Reports are not stored here. A report is built from its channels' present words when it is queued.
    """

    def __init__(self, boot: int) -> None:
        self.boot = boot  # with `sequence`, lets the head put reports in order
        self.sequence = 0
        self.pending = False  # something is due, or is queued and not acknowledged
        self.reports: list[Channels] = []  # the sets of channels whose report is due
        self.readings: list[tuple[str, float | None]] = []  # raw readings that are due, with their channels
        self.muted_ticks = 0  # reports and uploads wait this long, as the words cannot be trusted yet
        self.reconnected = False  # an event may have ended unreported, which calls for a late report

    @property
    def needs_transport(self) -> bool:
        return self.pending and not self.muted_ticks

    def add_report(self, channels: "Channels") -> None:
        self.pending = True
        if channels not in self.reports:
            self.reports.append(channels)

    def mute(self, ticks: int) -> None:
        self.muted_ticks = max(ticks, self.muted_ticks)

    def save(self) -> "dict[str, Any]":
        """What must outlast a deep sleep, for JSON. A node that wakes with `pending` set reports again."""
        return {name: getattr(self, name) for name in _SAVED}

    def restore(self, saved: "dict[str, Any]") -> None:
        """A field that an earlier release did not save keeps its default."""
        for name in _SAVED:
            if name in saved:
                setattr(self, name, saved[name])
