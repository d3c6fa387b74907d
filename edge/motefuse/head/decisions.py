"""The JSON of a cluster's `decision` topic."""

from datetime import UTC, datetime, timedelta

import msgspec
from msgspec import UNSET, UnsetType

from motefuse.bundle import Bundle
from motefuse.head.core import Verdict
from motefuse.words import CERTAIN, DECISION_NAMES, UNKNOWN

_LONGEST_LIFE_SECONDS = (1 << 32) - 1  # the most that MQTT 5 can express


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


class DecisionWriter:
    def __init__(self, bundle: Bundle, head_name: str) -> None:
        site = bundle.network.site
        life_ticks = site.heartbeat_ticks + site.grace_ticks
        self.life_seconds = min(life_ticks * site.period_seconds, _LONGEST_LIFE_SECONDS)
        self._class_names = bundle.network.graded_classes
        self._model = bundle.id
        self._head_name = head_name

    def write(self, verdict: Verdict, seq: int | None) -> bytes:
        now = datetime.now(UTC)
        likeliest: str | UnsetType | None = None if self._class_names else UNSET
        classes: dict[str, float] | UnsetType | None = None if self._class_names else UNSET
        if self._class_names and verdict.classes and verdict.decision != UNKNOWN:
            classes = {
                name: each / CERTAIN for name, each in zip(self._class_names, verdict.classes, strict=True)
            }
            likeliest = max(classes, key=classes.__getitem__)
        return msgspec.json.encode(
            Decision(
                time=now,
                expires=now + timedelta(seconds=self.life_seconds),
                seq=seq,
                tick=verdict.tick,
                head=self._head_name,
                decision=DECISION_NAMES[verdict.decision],
                probability=None if verdict.decision == UNKNOWN else verdict.probability / CERTAIN,
                model=self._model,
                missing=verdict.missing,
                because=verdict.because,
                late=verdict.late,
                likeliest=likeliest,
                classes=classes,
            )
        )
