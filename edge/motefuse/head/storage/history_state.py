"""The stored form of a cluster's recent history. Its times are its own count of the head's ticks."""

from msgspec import Struct


class Stream(Struct, array_like=True):
    """What one boot of a node has reported under one set of rules."""

    rule_id: int
    boot: int
    sequence: int  # of its latest report
    tick: int  # the node's, in that report
    lag: int  # the head's tick when that report came, less the node's
    offset: float  # the same for a report that is not held up, so it turns the node's ticks into the head's
    words: bytes  # in its latest report
    confirmed: int = -1  # the node's tick up to which `changes` lacks nothing
    changes: list[tuple[int, bytes]] = []  # each as the node's tick, and the words from then on
    current: bool = False  # the last change can be taken to hold until now
    ended: bool = False  # the node has said that this boot, or these rules, are over
    held_up: bool = False  # the last change did not reach the live engine in its own tick

    @property
    def heard(self) -> int:
        """The head's tick when its latest report came."""
        return self.tick + self.lag

    @property
    def known_until(self) -> int:
        """The head's tick up to which its changes reach. A late report moves this, and not `heard`."""
        return max(self.heard, round(self.confirmed + self.offset))


class Span(Struct, array_like=True):
    """From its first tick to its last."""

    start: int
    end: int
    channel: str = ""


class HistoryState(Struct):
    tick: int = 0  # when it was saved
    switched: int = -(1 << 62)  # since when the running bundle has decided
    unjudged: int | None = None  # from when the history may hold an event that has not been replayed
    streams: dict[str, list[Stream]] = {}  # by node, oldest first
    bare_words: list[tuple[int, dict[str, int]]] = []  # the changes in channels that the head reads itself
    alarms: list[Span] = []  # the latest few that were raised
    pauses: list[Span] = []
