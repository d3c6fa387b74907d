"""A node's side of one conversation with `motefuse update`. `motefuse_deploy.updating` lists its requests.

Each request is sealed for a nonce that the node has just drawn, and is numbered. So none can be replayed,
in this conversation or in another, and none can be left out.
"""

import sys

from motefuse_node import VERSION
from motefuse_node.update import staging
from motefuse_node.update.sealing import BODY_BYTES, NONCE_BYTES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from motefuse_node.update.sealing import Fields, Sealer

_LISTED_FILES = 8  # in one answer


def is_older(version: str, other: str) -> bool:
    return list(map(int, version.split("."))) < list(map(int, other.split(".")))


class Session:
    def __init__(self, sealer: "Sealer", greeting: bytes, has_deep_sleep: bool) -> None:
        """`greeting` is the workstation's nonce."""
        self.greeting, self.nonce = greeting, sealer.random_bytes(NONCE_BYTES)
        self.requests = 0  # that have been carried out
        self.is_over = self.has_committed = False
        self._sealer, self._names = sealer, staging.installed_names()
        self._staging: Any = None
        offer = {
            "nonce": self.nonce.hex(),
            "version": VERSION,
            "machine": getattr(sys.implementation, "_machine", ""),
            "block_bytes": staging.block_bytes(),
            "deep_sleep": has_deep_sleep,
        }
        self.answer = sealer.seal(greeting, offer)  # to the latest request, which may be asked again

    def take(self, request: "Fields", body: bytes) -> None:
        """Carry out an authentic request, if it is the next."""
        if request.get("number") != self.requests + 1 or self.is_over:
            return
        self.requests += 1
        try:
            answer, body = self._carry_out(request, body)
        except Exception as error:  # noqa: BLE001 (a failed update must not stop the node)
            self.is_over = True
            answer, body = {"error": str(error) if type(error) is ValueError else repr(error)}, b""
        answer["number"] = self.requests
        self.answer = self._sealer.seal(self.nonce, answer, body)

    def close(self) -> None:
        try:
            if self._staging:
                self._staging.close()
        except OSError:
            pass  # the file is about to be removed

    def _carry_out(self, request: "Fields", body: bytes) -> "tuple[Fields, bytes]":
        verb = request["do"]
        if verb == "list":
            listed = zip(range(_LISTED_FILES), self._names)
            return {"files": {name: staging.digest(name) for _, name in listed}}, b""
        if verb == "settings":
            return {}, staging.read_settings(request["start"], BODY_BYTES)
        if verb == "begin":
            if is_older(request["version"], VERSION) and not request["allow_older"]:
                raise ValueError(f"it has firmware {VERSION}, which is newer than {request['version']}")
            self._staging = staging.Staging(request["id"], request["blocks"])
        elif verb == "write":
            self._write(request, body)
        elif verb == "remove":
            self._staging.remove(request["name"])
        elif verb == "switch":
            self._staging.commit()
            self.is_over = self.has_committed = True
        elif verb == "end":
            self.is_over = True
        else:
            raise ValueError(f"it does not know the request {verb}")
        return {}, b""

    def _write(self, request: "Fields", piece: bytes) -> None:
        if "name" in request:
            self._staging.open(request["name"])
        self._staging.write(piece)
        if "sha256" in request:
            self._staging.verify(request["sha256"])
