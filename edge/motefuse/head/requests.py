"""What an operator can ask of a head, and what it says back. Each request's topic ends in its verb."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from motefuse.reviews import Review

MOST_PUSH_BYTES = 16 << 20
PART_BYTES = 40_000  # as base64 in JSON, within the head's limit of 64 KB
LONGEST_SECONDS = 366 * 86_400
MOST_TRACES = 32  # the channels in one answer to `history`

Health = Literal["ok", "faulty", "silent", "paused", "other rules", "two boards"]
Ending = Literal["recovered", "paused", "unknown", "accepted", "replaced"]  # of an alarm
Count = Annotated[int, Meta(ge=0, lt=1 << 53)]
Moment = Annotated[datetime, Meta(tz=True)]


class Request(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    id: Annotated[str, Meta(max_length=64)] = ""  # repeated in the answer


class Status(Request, frozen=True):
    pass


class Pause(Request, frozen=True):
    channel: str = ""
    seconds: Annotated[float, Meta(gt=0, le=LONGEST_SECONDS)] = 1800.0


class Resume(Request, frozen=True):
    channel: str = ""


class Accept(Request, frozen=True):
    channel: str = ""


class Acknowledge(Request, frozen=True):
    pass


class Read(Request, frozen=True):
    """Ask the nodes that are awake for their readings, which then come on the cluster's `values`."""


class Alarms(Request, frozen=True):
    last: Annotated[int, Meta(ge=1, le=100)] = 20


class History(Request, frozen=True):
    """Its result is a `Chart`."""

    start: Moment
    end: Moment
    channels: Annotated[list[str], Meta(max_length=MOST_TRACES)] = []  # by default the site's first ones
    points: Annotated[int, Meta(ge=1, le=2000)] = 300


class Label(Request, frozen=True):
    review: Review
    alarms: list[int] = []
    start: Moment | None = None
    end: Moment | None = None


class Collect(Request, frozen=True):
    seconds: Annotated[float, Meta(ge=0, le=LONGEST_SECONDS)] = 0.0


class Fetch(Request, frozen=True):
    after: dict[str, Count] = {}  # by the identity of a head's recordings, the last place that the asker has
    offset: Count = 0
    flush: bool = False  # the batch that is being gathered, first


class Backup(Request, frozen=True):
    """Its result is a `BackupPart`."""

    token: Annotated[str, Meta(max_length=64)]  # the asker's choice; a new one begins a backup
    offset: Count = 0


class Push(Request, frozen=True):
    digest: Annotated[str, Meta(max_length=64)]  # SHA-256, in hex
    size: Annotated[int, Meta(ge=1)]
    offset: Count
    part: bytes
    force: bool = False
    base: str = ""  # if given, the push is refused unless this bundle runs, and no other is on its way


class Pull(Request, frozen=True):
    """Its result is a `BundlePart` of the running bundle."""

    offset: Count = 0


class Rollback(Request, frozen=True):
    bundle: str = ""
    force: bool = False


class Answer(Struct, frozen=True):
    id: str
    error: str | None = None
    result: Any = None


class Page(Struct, frozen=True):
    identity: str
    parts: list[tuple[int, int, bytes]]  # place, the whole entry's size, bytes


class BundlePart(Struct, frozen=True):
    digest: str  # SHA-256 of the whole file, in hex
    size: int
    part: bytes


class BackupPart(Struct, frozen=True):
    progress: Literal["waiting", "part", "end", "lost"]  # after `lost`, begin again with a new token
    content: bytes = b""


class Trace(Struct, frozen=True):
    """One channel's readings in buckets, oldest first. The three lists have the same length.

    Only buckets with a reading are listed. Join each point to the next: where nothing was known between two,
    there is a point whose `low` and `high` are None. At full detail `low` equals `high`.
    """

    unit: str
    alarm_below: float | None
    alarm_above: float | None
    time: list[float]
    low: list[float | None]
    high: list[float | None]


class ChartAlarm(Struct, frozen=True):
    number: int
    start: float
    end: float | None  # None while it lasts
    because: list[str]
    review: Review | None
    ending: Ending | None
    late: bool


class ChartPause(Struct, frozen=True):
    start: float
    end: float
    channel: str  # empty for all
    accepted: bool  # it has no length, and marks an `accept`


class ChartMark(Struct, frozen=True):
    start: float
    end: float
    review: Review


class Chart(Struct, frozen=True):
    """What happened in a span of time. Times are seconds since 1970, and each list is oldest first."""

    start: float
    end: float
    step_seconds: float  # the length of a bucket
    channels: dict[str, Trace]
    alarms: list[ChartAlarm]  # these, the pauses and the marks may reach outside the span
    pauses: list[ChartPause]
    marks: list[ChartMark]  # in the order in which they were made
    unknown: list[tuple[float, float]]  # the start and end of each time in which the decision was `unknown`
    down: list[tuple[float, float]]  # and of each in which the head was not running
    notes: list[str]  # a sentence for each thing that is left out, such as all readings under --record-mb 0


class Receipt(Struct, frozen=True):
    received: int = 0
    bundle: str | None = None  # once it has been checked and accepted


class Pushing(Struct, frozen=True):
    bundle: str
    nodes: dict[str, Literal["waiting", "ready", "away"]]
    objection: str | None  # why the cluster does not switch, unless it is forced


class Downlinks(Struct, frozen=True):
    """How slowly a LoRaWAN node hears from the head."""

    piece_seconds: int  # the mean time that one piece of its rules takes
    push_pieces: int  # in all, for the push that is under way
    pieces_left: int = 0  # of the rules that are on their way, which the node has yet to confirm
    downlinks_left: int = 0  # of its budget for the last 24 hours


class NodeWarning(Struct, frozen=True):
    """Something about a node that needs a person, but not at once. It changes no decision."""

    kind: str  # battery, signal, restarts, safe_mode, sensor, firmware, dead or stranger
    node: str
    text: str  # whole sentences, which name the node and say what to do


class OutputStatus(Struct, frozen=True):
    """What a node says of one of its outputs. `on` is a siren that sounds, or a valve that is shut."""

    node: str
    kind: Literal["siren", "valve"]
    state: Literal["on", "off", "silenced", "unknown"]  # unknown while its node is silent, or lacks it

    @property
    def wording(self) -> str:
        words = {"on": "sounding"} if self.kind == "siren" else {"on": "shut", "off": "open"}
        return words.get(self.state, self.state)


class ClusterStatus(Struct, frozen=True):
    head: str
    model: str
    trained: bool
    nodes: dict[str, Health]
    missing: list[str]
    drift: dict[str, str]
    paused: dict[str, datetime]  # until when; `*` is every channel
    collecting_until: datetime | None
    unacknowledged: bool
    pushing: Pushing | None
    previous: str | None
    discovery: str | None  # the topic on which Home Assistant is told of it
    problem: str | None = None  # why the cluster cannot be `clear`, whatever its readings
    broker_problems: list[str] = []  # refused topics and other heads, a sentence each
    accepting: list[str] = []  # the nodes that have yet to carry out an `accept`
    outputs: dict[str, OutputStatus] = {}  # by the output's name
    warnings: list[NodeWarning] = []
    lorawan: dict[str, Downlinks] | UnsetType = UNSET  # by node; left out if none is on LoRaWAN

    @property
    def lorawan_nodes(self) -> dict[str, Downlinks]:
        return {} if self.lorawan is UNSET else self.lorawan


class ReadStatus(ClusterStatus, frozen=True):
    """The result of a `Read`."""

    # By channel, the earliest time of a value after which nothing newer is to be expected.
    awaited: dict[str, Moment] | None = None


def verb(kind: type[Request]) -> str:
    return kind.__name__.lower()
