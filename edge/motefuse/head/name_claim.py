"""Making sure that two heads with one name do not serve one cluster.

They would have the same client ids, and throw each other off the broker for ever. So each head keeps one more
connection, with an id of its own and no will, on which it claims its clusters. The head with the weaker claim
stops. Claims are never retained, so a head that restarts cannot meet its own.
"""

import logging
import math
import secrets
from collections.abc import Sequence

import msgspec

from motefuse.errors import MotefuseError
from motefuse.head.clock import Clock
from motefuse.mqtt import topics
from motefuse.mqtt.interface import Broker, Connected, Message
from motefuse_node.config import ONLINE

ANSWER_SECONDS = 2.0
_POLL_SECONDS = 0.05
_CLUSTERS_PER_CLAIM = 500  # keeps a message under 64 KB

_log = logging.getLogger(__name__)


class RivalError(MotefuseError):
    """Another head has the stronger claim."""


class _Rank(msgspec.Struct, frozen=True, order=True):
    """The lower is the stronger. A running head beats one that is starting, whatever their clocks say."""

    starting: bool
    started: float
    token: str


class _Claim(msgspec.Struct):
    rank: _Rank
    clusters: list[str]


class NameClaim:
    def __init__(self, broker: Broker, name: str, clusters: Sequence[str], clock: Clock) -> None:
        self.lost = False
        self._broker, self._name, self._clock = broker, name, clock
        self._clusters = dict.fromkeys(clusters)
        self._rank = _Rank(True, clock.time(), secrets.token_hex(8))
        self.connection = broker.connect(self._rank.token)
        self._name_in_use = False  # the broker has a retained `online`, which may be a dead head's
        self._rivals = 0

    def establish(self, patience_seconds: float) -> None:
        """Call this before any other connection is made. Raises RivalError if this head must not start."""
        deadline = self._clock.monotonic() + patience_seconds
        while not (self.connection.up and self.connection.flushed) and self._clock.monotonic() < deadline:
            self._poll()
        if not self.connection.up:
            raise MotefuseError(self.connection.explain_failure())
        deadline = self._clock.monotonic() + ANSWER_SECONDS if self._name_in_use else -math.inf
        while self._clock.monotonic() < deadline:
            self._poll()
        self._rank = msgspec.structs.replace(self._rank, starting=False)

    def take_events(self) -> list[str]:
        """Answer other heads, and return the clusters that they claimed in vain. Raises RivalError."""
        contested = []
        for event in self.connection.take_events():
            if isinstance(event, Connected):
                self.connection.subscribe([topics.head_status(self._name), topics.name_claims(self._name)])
                self._claim(list(self._clusters))
            elif isinstance(event, Message) and event.topic == topics.head_status(self._name):
                self._name_in_use |= event.payload == ONLINE
            elif isinstance(event, Message) and not event.retained:
                contested += self._take_claim(event.payload)
        return contested

    def _poll(self) -> None:
        self.connection.maintain()
        self._broker.exchange(_POLL_SECONDS)
        self.take_events()

    def _claim(self, clusters: list[str]) -> None:
        for start in range(0, len(clusters), _CLUSTERS_PER_CLAIM):
            claim = _Claim(self._rank, clusters[start : start + _CLUSTERS_PER_CLAIM])
            self.connection.publish(topics.name_claims(self._name), msgspec.json.encode(claim), retain=False)

    def _take_claim(self, payload: bytes) -> list[str]:
        try:
            claim = msgspec.json.decode(payload, type=_Claim)
        except (ValueError, RecursionError):
            return []
        if claim.rank.token == self._rank.token:
            return []
        if not (shared := [name for name in claim.clusters if name in self._clusters]):
            return []
        if claim.rank < self._rank:
            self.lost = True
            raise RivalError(
                f"This head stops, because another head named {self._name} is already connected to "
                f"{self._broker} and decides {shared[0]}. That may be the systemd unit: see `systemctl "
                "status motefuse`. To run two heads, give each its own --name and clusters."
            )
        self._claim(shared)
        self._rivals += 1
        if self._rivals.bit_count() == 1:
            _log.warning(
                "Told another head named %s, which also wants to decide %s, to stop (%d so far).",
                self._name,
                shared[0],
                self._rivals,
            )
        return shared
