"""The workstation's side of one conversation with a node. No I/O."""

import hashlib
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from typing import Any

from motefuse.errors import MotefuseError
from motefuse_deploy.flashing.node_files import stale_names
from motefuse_node import VERSION
from motefuse_node.update.sealing import BODY_BYTES, NO_CONTEXT, NONCE_BYTES, Sealer
from motefuse_node.update.session import is_older

_MOST_FILES, _MOST_SETTINGS_BYTES = 2000, 100_000  # far more than a board has

_Message = tuple[dict[str, Any], bytes]  # its fields and its body


@dataclass(frozen=True)
class Installed:
    """What a node has now."""

    version: str
    machine: str  # MicroPython's name for the board
    has_deep_sleep: bool
    digests: Mapping[str, str]  # each file's SHA-256, by its name
    settings: bytes  # node.json


class Conversation:
    """Send `message`, and again until `take` accepts an answer. It is None when there is no more to say."""

    def __init__(
        self,
        node: str,
        sealer: Sealer,
        wanted_files: Callable[[Installed], Mapping[str, bytes | None]],
        allow_older: bool = False,
    ) -> None:
        """`wanted_files` gives each file's content by its name, or None for one that is to stay as it is."""
        self.id = sealer.random_bytes(4).hex()  # by which the node's status names this update
        self.requests = 0
        self.files = self.total_bytes = self.sent_bytes = 0  # of what differs
        self.is_switching = False  # the node has been asked to switch
        self._node, self._sealer = node, sealer
        self._wanted_files, self._allow_older = wanted_files, allow_older
        self._context = sealer.random_bytes(NONCE_BYTES)
        self._steps: Generator[_Message, _Message, None] | None = None
        self.message: bytes | None = sealer.seal(NO_CONTEXT, {}, self._context)

    def take(self, payload: bytes) -> bool:
        """Return whether this is the awaited answer. Raises MotefuseError if the update cannot go on."""
        answer = self._sealer.open(self._context, payload)
        if not answer or not self.message or answer[0].get("number", 0) != self.requests:
            return False
        if "error" in answer[0]:
            raise MotefuseError(f"Node {self._node} refused the update, as {answer[0]['error']}.")
        try:
            if self._steps is None:
                self._context, self._steps = bytes.fromhex(answer[0]["nonce"]), self._converse(answer[0])
                fields, body = next(self._steps)
            else:
                fields, body = self._steps.send(answer)
        except StopIteration:
            self.message = None
            return True
        except (KeyError, TypeError, ValueError, ZeroDivisionError) as error:
            raise MotefuseError(
                f"The answer of node {self._node} cannot be read. Flash it by USB."
            ) from error
        self.requests += 1
        self.message = self._sealer.seal(self._context, fields | {"number": self.requests}, body)
        return True

    def _converse(self, offer: dict[str, Any]) -> Generator[_Message, _Message, None]:
        if is_older(VERSION, offer["version"]) and not self._allow_older:
            raise MotefuseError(
                f"Node {self._node} has firmware {offer['version']}, which is newer than this installation's "
                f"{VERSION}. Upgrade motefuse here, or add --allow-older."
            )
        digests, settings = yield from self._survey()
        files = self._wanted_files(
            Installed(offer["version"], offer["machine"], offer["deep_sleep"], digests, settings)
        )
        changed = {
            name: one for name, one in files.items() if one is not None and digests.get(name) != sha256(one)
        }
        stale = stale_names(digests, files)
        self.files, self.total_bytes = len(changed) + len(stale), sum(map(len, changed.values()))
        if not self.files:
            yield {"do": "end"}, b""
            return
        # littlefs keeps a few pointers in each block of a file.
        blocks = sum(len(one) // (offer["block_bytes"] - 16) + 1 for one in changed.values())
        plan = {"id": self.id, "version": VERSION, "allow_older": self._allow_older, "blocks": blocks}
        yield {"do": "begin", **plan}, b""
        for name, content in changed.items():
            yield from self._send_file(name, content)
        for name in stale:
            yield {"do": "remove", "name": name}, b""
        self.is_switching = True
        yield {"do": "switch"}, b""

    def _survey(self) -> Generator[_Message, _Message, tuple[dict[str, str], bytes]]:
        digests: dict[str, str] = {}
        for _ in range(_MOST_FILES):
            if not (listed := (yield {"do": "list"}, b"")[0]["files"]):
                break
            digests |= listed
        settings = b""
        while len(settings) < _MOST_SETTINGS_BYTES:
            settings += (piece := (yield {"do": "settings", "start": len(settings)}, b"")[1])
            if len(piece) < BODY_BYTES:
                break
        return digests, settings

    def _send_file(self, name: str, content: bytes) -> Generator[_Message, _Message, None]:
        for start in range(0, max(1, len(content)), BODY_BYTES):
            fields, piece = {"do": "write"}, content[start : start + BODY_BYTES]
            if not start:
                fields["name"] = name
            if start + BODY_BYTES >= len(content):
                fields["sha256"] = sha256(content)
            yield fields, piece
            self.sent_bytes += len(piece)


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
