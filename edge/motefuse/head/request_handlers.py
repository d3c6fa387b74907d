"""Carrying out an operator's requests. The broker's access list decides who may make them."""

import hashlib
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import msgspec

from motefuse.errors import MotefuseError, suggest
from motefuse.head import requests
from motefuse.head.control.rollout import MOST_PUSHES
from motefuse.head.requests import Receipt, Request
from motefuse.head.station import Station
from motefuse.recordings import Mark

_KINDS = {requests.verb(kind): kind for kind in Request.__subclasses__()}
_CLOCK_SLACK_SECONDS = 300


class _Named(msgspec.Struct):
    id: str = ""


class Desk:
    def __init__(self, station: Station) -> None:
        self._station = station
        self._received: dict[str, bytearray] = {}  # of the latest few pushes, by digest

    def answer(self, cluster: int, verb: str, payload: bytes) -> requests.Answer:
        """Every request can be made twice with no harm, as an answer may be lost."""
        request_id = ""
        try:
            request_id = msgspec.json.decode(payload or b"{}", type=_Named).id[:64]
            if verb not in _KINDS:
                raise MotefuseError(f"There is no request {verb[:64]!r}. {suggest(verb[:64], _KINDS)}")
            request = msgspec.json.decode(payload or b"{}", type=_KINDS[verb])
            self._station.cores.shifted.add(cluster)
            carry_out: Callable[[int, Request], Any] = getattr(self, f"_{verb}")
            return requests.Answer(
                request_id, result=carry_out(cluster, request) or self._station.status(cluster)
            )
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            return requests.Answer(request_id, f"The request is not valid: {error!s:.300}.")
        except MotefuseError as error:
            return requests.Answer(request_id, f"{error!s:.2000}")

    def _status(self, cluster: int, request: requests.Status) -> None:
        pass

    def _pause(self, cluster: int, request: requests.Pause) -> None:
        self._station.pausing.pause(cluster, request.channel, request.seconds)

    def _resume(self, cluster: int, request: requests.Resume) -> None:
        self._station.pausing.resume(cluster, request.channel)

    def _acknowledge(self, cluster: int, request: requests.Acknowledge) -> None:
        self._station.alerts.acknowledge(cluster)

    def _collect(self, cluster: int, request: requests.Collect) -> None:
        if not self._station.services.archive.cap_bytes:
            raise MotefuseError("This head records nothing. Start it with a --record-mb above 0.")
        self._station.collector.collect(cluster, request.seconds)

    def _alarms(self, cluster: int, request: requests.Alarms) -> dict[str, Any]:
        return {"alarms": self._station.episodes.recent(cluster)[-request.last :]}

    def _label(self, cluster: int, request: requests.Label) -> None:
        if request.start and request.end and not request.alarms:
            start, end = request.start.timestamp(), request.end.timestamp()
            if not start < end <= time.time() + _CLOCK_SLACK_SECONDS:
                raise MotefuseError(
                    "A span must end after it starts, and not in the future. The head's time is "
                    f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC."
                )
            self._station.episodes.mark(cluster, Mark(start, min(end, time.time()), request.review))
        elif request.start or request.end or request.review in ("missed", "quiet"):
            raise MotefuseError(
                f"To mark time as {request.review}, give its start and its end, and no alarm."
            )
        else:
            self._station.episodes.review(cluster, request.alarms, request.review)

    def _fetch(self, cluster: int, request: requests.Fetch) -> requests.Page:
        identity = self._station.services.archive.identity
        if request.flush:
            self._station.scribe.flush()
        parts = self._station.services.archive.page(
            self._station.clusters[cluster],
            request.after.get(identity, 0),
            request.offset,
            requests.PART_BYTES,
        )
        return requests.Page(identity, parts)

    def _push(self, cluster: int, request: requests.Push) -> Receipt:
        if request.size > requests.MOST_PUSH_BYTES:
            raise MotefuseError(
                f"A pushed bundle may be up to {requests.MOST_PUSH_BYTES >> 20} MB. Copy this one to the "
                "head."
            )
        received = self._received.pop(request.digest, bytearray())
        if request.offset == len(received):
            received += request.part[: max(0, request.size - request.offset)]
        if len(received) >= request.size and hashlib.sha256(received).hexdigest() != request.digest:
            raise MotefuseError("The bundle was damaged on its way. Push it again.")
        self._received = dict([*self._received.items(), (request.digest, received)][-MOST_PUSHES:])
        if len(received) < request.size:
            return Receipt(len(received))
        return Receipt(request.size, self._station.rollout.offer(cluster, bytes(received), request.force))

    def _rollback(self, cluster: int, request: requests.Rollback) -> Receipt:
        return Receipt(bundle=self._station.rollout.roll_back(cluster, request.bundle, request.force))
