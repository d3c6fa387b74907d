"""A command's connection to the broker."""

import secrets
import time
from collections.abc import Callable, Sequence
from typing import Self, TypeVar

import msgspec

from motefuse.errors import MotefuseError
from motefuse.head.requests import Answer, Request, verb
from motefuse.mqtt import topics
from motefuse.mqtt.address import Address
from motefuse.mqtt.connection import Link, exchange

CONNECT_SECONDS = 3.0
ANSWER_SECONDS = 10.0
_RETURN_SECONDS = 120.0  # for a head that has answered before, and may be restarting
_MOST_BYTES = 1 << 20  # a status names every node
_RESEND_SECONDS = 2.0
_QUIET_SECONDS, _LONGEST_SETTLING_SECONDS = 0.1, 3.0

Result = TypeVar("Result")


class Connection:
    def __init__(self, address: Address, filters: Sequence[str] = ()) -> None:
        self.latest: dict[str, bytes] = {}  # by topic
        self.heard = 0
        self.link = Link(
            address,
            secrets.token_hex(8),
            on_up=lambda: self.link.subscribe(filters),
            on_down=self.latest.clear,
            on_message=self._take,
            mqtt5=True,
            most_bytes=_MOST_BYTES,
        )

    def __enter__(self) -> Self:
        deadline = time.monotonic() + CONNECT_SECONDS
        try:
            while not self.link.up:
                self.link.require_by(deadline)
                self.serve(0.05)
        except MotefuseError:
            self.link.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.link.close()

    def serve(self, seconds: float) -> None:
        self.link.tend()
        exchange([self.link], seconds if self.link.up else min(seconds, 0.05))

    def wait(self, condition: Callable[[], object], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not condition():
            if (left := deadline - time.monotonic()) <= 0:
                return False
            self.serve(min(left, 1.0))
        return True

    def settle(self) -> None:
        """Wait for the retained messages. MQTT does not say when they have all come."""
        self.wait(lambda: self.link.is_subscribed, ANSWER_SECONDS)
        deadline, before = time.monotonic() + _LONGEST_SETTLING_SECONDS, -1
        while before != self.heard and time.monotonic() < deadline:
            before = self.heard
            self.wait(lambda: False, _QUIET_SECONDS)

    def decoded(self, topic: str, kind: type[Result]) -> Result | None:
        """The topic's last message, unless there is none or it is something else."""
        try:
            return msgspec.json.decode(self.latest.get(topic, b""), type=kind)
        except (ValueError, RecursionError):
            return None

    def _take(self, topic: str, payload: bytes, retained: bool) -> None:
        self.latest[topic] = payload
        self.heard += 1


class Operator(Connection):
    def __init__(self, address: Address, clusters: Sequence[str], filters: Sequence[str] = ()) -> None:
        for cluster in clusters:
            topics.check_name("cluster", cluster)
        super().__init__(address, [*map(topics.answer, clusters), *filters])
        self._patience_seconds = ANSWER_SECONDS
        self._awaited = ""
        self._answer: Answer | None = None

    def ask(self, cluster: str, request: Request, kind: type[Result]) -> Result:
        """Raises MotefuseError if the head refuses, or is silent."""
        self._awaited, self._answer = secrets.token_hex(8), None
        payload = msgspec.json.encode(msgspec.structs.replace(request, id=self._awaited))
        deadline = time.monotonic() + self._patience_seconds
        while (answer := self._answer) is None:
            if time.monotonic() > deadline:
                raise MotefuseError(
                    f"No head answers for the cluster {cluster}. Check that one is running with that "
                    "--cluster; `motefuse doctor` looks further."
                )
            self.link.publish(topics.request(cluster, verb(type(request))), payload, retain=False)
            self.wait(lambda: self._answer, _RESEND_SECONDS)
        self._patience_seconds = _RETURN_SECONDS
        if answer.error:
            raise MotefuseError(answer.error)
        try:
            return msgspec.convert(answer.result, kind)
        except msgspec.ValidationError as error:
            raise MotefuseError(
                f"The head's answer cannot be read ({error}). Run one release on both."
            ) from error

    def _take(self, topic: str, payload: bytes, retained: bool) -> None:
        super()._take(topic, payload, retained)
        if (answer := self.decoded(topic, Answer)) and answer.id == self._awaited:
            self._answer = answer
