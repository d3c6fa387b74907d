"""Sending rules to one LoRaWAN node, a piece at a time.

Downlinks are scarcer than uplinks, so a piece is sent only once the last one is known to have arrived or to
be lost. Call `want` whenever the node's rules change, `hear` for each uplink, and `next_piece` when a
downlink can be spent.
"""

import struct
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from motefuse.lorawan.rules_transfer import UPLINKS_A_PIECE, count_pieces, encode_transfer
from motefuse.rules import NodeRules
from motefuse_node.config import MAX_PACKET_BYTES
from motefuse_node.lorawan.rules_progress import CHECKSUM_BYTES, LAST, PROGRESS_BYTES, checksum
from motefuse_node.lorawan.rules_receiver import (
    MOST_TRANSFER_BYTES,
    PIECE_HEADER,
    PIECE_HEADER_BYTES,
    tag_of,
)

_MOST_KNOWN = 4  # sets of rules, besides those that the node has and those on their way
_MOST_RETRIES = 3  # of rules that the node has whole and did not take, as it may have lacked memory or power
_PROMPT_TRIES = 8  # of one piece. After these the wait doubles, as the node may be unable to store it
_MOST_DOUBLINGS = 5


class SenderState(msgspec.Struct, omit_defaults=True):
    """What outlasts a restart of the head. Without it, the next transfer may only be longer."""

    known: list[bytes] = []  # the JSON of rules that the node may have, the latest first
    sending: bytes = b""  # the JSON that the last piece was part of
    progress: bytes = b""  # the node's last; empty until it has given any
    tries: int = 0  # pieces sent since the progress or the transfer changed
    wait_uplinks: int = 0  # before the last piece counts as lost


class Remaining(NamedTuple):
    pieces: int
    bytes: int


class _Transfer(NamedTuple):
    rules: bytes
    content: bytes
    tag: int
    received: int  # bytes that the node has

    @property
    def left(self) -> int:
        return len(self.content) - self.received


class RulesSender:
    def __init__(self, state: SenderState | None = None) -> None:
        self.state = state or SenderState()
        self._wanted = b""

    def want(self, rules: bytes, earlier: Iterable[bytes] = ()) -> None:
        """Both are the JSON of NodeRules. `earlier` are any others that the node may have."""
        self._wanted, state = rules, self.state
        known = list(dict.fromkeys([rules, state.sending, *state.known, *earlier]))
        latest = [one for one in known if one][:_MOST_KNOWN]
        state.known = [one for one in known if one in latest or (one and self._node_has(one))]

    def hear(self, progress: bytes | None) -> None:
        """Call this once for each uplink, with its progress if it has any. Raises ValueError if it is bad."""
        if progress is not None and len(progress) not in (CHECKSUM_BYTES, PROGRESS_BYTES):
            raise ValueError("the progress of its rules has the wrong length")
        state = self.state
        if progress is not None and (progress != state.progress or self.is_in_doubt):
            state.progress, state.tries, state.wait_uplinks = progress, 0, 0
        elif state.wait_uplinks:
            state.wait_uplinks -= 1

    @property
    def is_done(self) -> bool:
        """Whether the node has stored the wanted rules."""
        return self._node_has(self._wanted)

    @property
    def is_in_doubt(self) -> bool:
        """Whether it last said that it has the wanted rules, but has since been sent a piece of others."""
        return bool(self.state.tries) and not self.state.wait_uplinks and self.is_done

    @property
    def is_refused(self) -> bool:
        """Whether the head has given up the wanted rules, which the node will not or cannot take."""
        if len(self._wanted) > MAX_PACKET_BYTES:
            return True
        if (transfer := self._transfer()) is None:
            return False
        has_tried = transfer.rules == self.state.sending and self.state.tries >= _MOST_RETRIES
        return len(transfer.content) > MOST_TRANSFER_BYTES or (has_tried and not transfer.left)

    @property
    def has_piece(self) -> bool:
        """Whether `next_piece` would give one, with room enough."""
        return not self.state.wait_uplinks and self._transfer() is not None and not self.is_refused

    def next_piece(self, room: int) -> bytes | None:
        """A piece of at most `room` bytes, which from now on counts as sent."""
        if room <= PIECE_HEADER_BYTES or not self.has_piece or (transfer := self._transfer()) is None:
            return None
        state, start = self.state, transfer.received
        state.tries = state.tries + 1 if state.sending == transfer.rules else 1
        state.sending = transfer.rules
        state.wait_uplinks = UPLINKS_A_PIECE << min(max(0, state.tries - _PROMPT_TRIES), _MOST_DOUBLINGS)
        part = transfer.content[start : start + room - PIECE_HEADER_BYTES]
        marked_offset = start | LAST if len(part) == transfer.left else start
        return struct.pack(PIECE_HEADER, transfer.tag, marked_offset) + part

    def remaining(self, room: int) -> Remaining:
        """What the node has yet to confirm of the present transfer, in pieces of `room` bytes."""
        left = transfer.left if (transfer := self._transfer()) else 0
        return Remaining(count_pieces(left, room), left)

    def _node_has(self, rules: bytes) -> bool:
        return self.state.progress.startswith(checksum(rules))

    def _transfer(self) -> _Transfer | None:
        if not 0 < len(self._wanted) <= MAX_PACKET_BYTES or not self.state.progress or self.is_done:
            return None
        direct, sending = self._transfer_of(self._wanted), self.state.sending
        if sending and sending != self._wanted:
            # An `accept` or a forced switch must not throw away days of a push's pieces.
            begun = self._transfer_of(sending)
            if (
                begun.received
                and begun.left
                and begun.left + len(encode_transfer(sending, self._wanted)) < direct.left
                and _leads_to(sending, self._wanted)
            ):
                return begun
        return direct

    def _transfer_of(self, rules: bytes) -> _Transfer:
        progress = self.state.progress
        old = next((one for one in self.state.known if self._node_has(one)), b"")
        content = encode_transfer(old if len(old) <= MAX_PACKET_BYTES else b"", rules)
        tag, received = tag_of(content, progress[:CHECKSUM_BYTES]), 0
        if len(progress) == PROGRESS_BYTES:
            node_tag, marked_bytes = struct.unpack_from(PIECE_HEADER, progress, CHECKSUM_BYTES)
            if node_tag == tag:
                received = min(marked_bytes & ~LAST, len(content))
        return _Transfer(rules, content, tag, received)


def _leads_to(first: bytes, second: bytes) -> bool:
    """Whether a node on the first rules reports under all of the second, and accepts no level unasked."""
    one, other = (msgspec.json.decode(each, type=NodeRules) for each in (first, second))
    return _rule_ids(other) <= _rule_ids(one) and one.fresh.items() <= other.fresh.items()


def _rule_ids(rules: NodeRules) -> set[int]:
    return {rules.id, rules.next.id} if rules.next else {rules.id}
