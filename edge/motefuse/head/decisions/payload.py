"""The JSON of a cluster's `decision` topic."""

from datetime import UTC, datetime, timedelta

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType

from motefuse.bundle import Bundle
from motefuse.codes import CERTAIN, DECISION_NAMES, UNKNOWN
from motefuse.head.detection.verdict import Verdict
from motefuse.head.refresh import LIFE_SECONDS
from motefuse.site.schema import Site


class Decision(msgspec.Struct, frozen=True):
    time: datetime
    expires: datetime
    seq: int | None  # None in a last will, which is written before the decisions that it follows
    tick: int | None
    head: str
    decision: str
    probability: float | None
    model: str
    missing: list[str]
    because: list[str]
    late: bool
    # Only where there are more than two classes.
    likeliest: str | UnsetType | None = msgspec.field(name="class", default=UNSET)
    classes: dict[str, float] | UnsetType | None = UNSET


def life_seconds(site: Site) -> float:
    """For how long a published decision may be believed."""
    return min((site.heartbeat_ticks + site.grace_ticks) * site.period_seconds, LIFE_SECONDS)


def needs_refresh(site: Site) -> bool:
    """Whether the site's heartbeat is too slow to keep a decision alive."""
    return life_seconds(site) == LIFE_SECONDS


def write_decision(
    bundle: Bundle, head_name: str, verdict: Verdict, seq: int | None, seconds: float
) -> bytes:
    """`seconds` is the time now, since 1970."""
    now, names = datetime.fromtimestamp(seconds, UTC), bundle.network.graded_classes
    likeliest: str | UnsetType | None = None if names else UNSET
    classes: dict[str, float] | UnsetType | None = None if names else UNSET
    if names and verdict.classes and verdict.decision != UNKNOWN:
        classes = {name: each / CERTAIN for name, each in zip(names, verdict.classes, strict=True)}
        likeliest = names[bundle.network.named_class(np.array(verdict.classes), np.array(verdict.decision))]
    return msgspec.json.encode(
        Decision(
            time=now,
            expires=now + timedelta(seconds=life_seconds(bundle.network.site)),
            seq=seq,
            tick=verdict.tick,
            head=head_name,
            decision=DECISION_NAMES[verdict.decision],
            probability=None if verdict.decision == UNKNOWN else verdict.probability / CERTAIN,
            model=bundle.id,
            missing=verdict.missing,
            because=verdict.because,
            late=verdict.late,
            likeliest=likeliest,
            classes=classes,
        )
    )
