"""Carrying out an operator's requests. The broker's access list decides who may make them.

Every request can be made twice with no harm, because an answer may be lost.
"""

import hashlib
from datetime import UTC, datetime
from functools import lru_cache

import msgspec

from motefuse.bundle import Bundle
from motefuse.errors import MotefuseError, suggest
from motefuse.head import requests
from motefuse.head.cluster_status import cluster_status, read_status
from motefuse.head.control.rollout import MOST_PUSHES
from motefuse.head.detection.cluster import Cluster
from motefuse.head.events import Event, ReadingsWanted, Requested
from motefuse.head.parts import Parts
from motefuse.head.requests import Answer, Receipt, Request
from motefuse.recordings import Mark

_KINDS = {requests.verb(kind): kind for kind in Request.__subclasses__()}
_CLOCK_SLACK_SECONDS = 300

Handled = tuple[object, list[Event]]  # the result, or None to answer with the cluster's status


class _AnyRequest(msgspec.Struct):
    id: str = ""


@lru_cache(1)
def _file_of(bundle: Bundle) -> tuple[str, bytes]:
    """Its digest and its content. Packing it again for each part would take too long."""
    content = bundle.content()
    return hashlib.sha256(content).hexdigest(), content


class RequestHandler:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._clock = parts, parts.resources.clock
        self._received: dict[str, bytearray] = {}  # what has come of the latest few pushes, by digest

    def answer(self, asked: Requested) -> tuple[Answer, list[Event]]:
        request_id, verb, payload = "", asked.verb[:64], asked.payload or b"{}"
        try:
            request_id = msgspec.json.decode(payload, type=_AnyRequest).id[:64]
            if verb not in _KINDS:
                raise MotefuseError(f"There is no request {verb!r}. {suggest(verb, _KINDS)}")
            result, events = self._carry_out(asked.cluster, msgspec.json.decode(payload, type=_KINDS[verb]))
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            return Answer(request_id, f"The request is not valid: {error!s:.300}."), []
        except MotefuseError as error:
            return Answer(request_id, f"{error!s:.2000}"), []
        return Answer(request_id, result=result or cluster_status(self._parts, asked.cluster)), events

    def _carry_out(self, cluster: Cluster, request: Request) -> Handled:
        parts = self._parts
        match request:
            case requests.Pause():
                return None, parts.pauser.pause(cluster, request.channel, request.seconds)
            case requests.Resume():
                return None, parts.pauser.resume(cluster, request.channel)
            case requests.Accept():
                return None, self._accept(cluster, request)
            case requests.Read():
                return read_status(parts, cluster), [ReadingsWanted(cluster)]
            case requests.Collect():
                return None, self._collect(cluster, request)
            case requests.Push() | requests.Pull() | requests.Rollback():
                return self._deploy(cluster, request)
            case requests.Acknowledge():
                parts.notices.acknowledge(cluster)
                parts.outputs.acknowledge(cluster)
            case requests.Label():
                self._label(cluster, request)
        return self._look_up(cluster, request), []

    def _look_up(self, cluster: Cluster, request: Request) -> object:
        """The result of a request that only reads, and None for any other."""
        match request:
            case requests.Alarms():
                return {"alarms": self._parts.alarms.recent(cluster, request.last)}
            case requests.History():
                return self._parts.charts.answer(cluster, request)
            case requests.Fetch():
                return self._fetch(cluster, request)
            case requests.Backup():
                return self._parts.backups.answer(request)
        return None

    def _accept(self, cluster: Cluster, request: requests.Accept) -> list[Event]:
        events = self._parts.acceptor.accept(cluster, request.channel, request.id)
        if events:  # a request that is sent twice gives none
            self._parts.alarms.follow_accept(cluster, request.channel)
        return events

    def _collect(self, cluster: Cluster, request: requests.Collect) -> list[Event]:
        if not self._parts.resources.recordings.cap_bytes:
            raise MotefuseError("This head records nothing. Start it with a --record-mb above 0.")
        site = cluster.running.site
        if (modems := site.modems()) and modems.keys() >= set(site.own_nodes()):
            raise MotefuseError(
                "Each node of this cluster is on LoRaWAN, which cannot carry uploads of raw readings."
            )
        return self._parts.collector.collect(cluster, request.seconds)

    def _label(self, cluster: Cluster, request: requests.Label) -> None:
        if request.start and request.end and not request.alarms:
            start, end, now = request.start.timestamp(), request.end.timestamp(), self._clock.time()
            if not start < end <= now + _CLOCK_SLACK_SECONDS:
                raise MotefuseError(
                    "A span must end after it starts, and not in the future. The head's time is "
                    f"{datetime.fromtimestamp(now, UTC):%Y-%m-%d %H:%M} UTC."
                )
            self._parts.alarms.label_spans(cluster, Mark(start, min(end, now), request.review))
        elif request.start or request.end or request.review in ("missed", "quiet"):
            raise MotefuseError(
                f"To mark time as {request.review}, give its start and its end, and no alarm."
            )
        else:
            self._parts.alarms.label_alarms(cluster, request.alarms, request.review)

    def _fetch(self, cluster: Cluster, request: requests.Fetch) -> requests.Page:
        recordings = self._parts.resources.recordings
        if request.flush:
            self._parts.writer.flush()
        after = request.after.get(recordings.identity, 0)
        return requests.Page(
            recordings.identity, recordings.page(cluster.name, after, request.offset, requests.PART_BYTES)
        )

    def _deploy(
        self, cluster: Cluster, request: requests.Push | requests.Pull | requests.Rollback
    ) -> Handled:
        if isinstance(request, requests.Push):
            return self._push(cluster, request)
        if isinstance(request, requests.Rollback):
            bundle_id, events = self._parts.rollout.roll_back(cluster, request.bundle, request.force)
            return Receipt(bundle=bundle_id), events
        digest, content = _file_of(cluster.bundle)
        part = content[request.offset : request.offset + requests.PART_BYTES]
        return requests.BundlePart(digest, len(content), part), []

    def _push(self, cluster: Cluster, request: requests.Push) -> Handled:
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
            return Receipt(len(received)), []
        bundle_id, events = self._parts.rollout.offer(
            cluster, bytes(received), request.force, base=request.base
        )
        return Receipt(request.size, bundle_id), events
