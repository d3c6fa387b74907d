"""Keeping what the nodes sent, so that several heads can decide from one run of the firmware's rule."""

from collections.abc import Iterator
from dataclasses import dataclass

from motefuse.arrays import Ints, Longs
from motefuse.codes import SILENT
from motefuse.network import Network
from motefuse_trainer.replay.network import Nodes


@dataclass(frozen=True, eq=False)
class RecordedNodes:
    """Stands in for `Nodes` in a replay of the same counts with the same rules."""

    blocks: list[tuple[slice, Ints, Ints]]
    messages: Longs

    @classmethod
    def of(cls, network: Network, counts: Ints) -> "RecordedNodes":
        nodes = Nodes(network.site, network.rules)
        return cls(list(nodes.run(counts)), nodes.messages)

    def run(self, counts: Ints) -> Iterator[tuple[slice, Ints, Ints]]:
        return iter(self.blocks)

    def without(self, node: int, channels: list[int]) -> "RecordedNodes":
        """What would have been sent if the node at this position, which has these channels, had been off."""
        blocks, messages = [], self.messages.copy()
        messages[node] = 0
        for block, reports, sent in self.blocks:
            rest = reports.copy()
            rest[:, channels] = SILENT
            blocks.append((block, rest, sent - (reports[:, channels[0]] != SILENT)))
        return RecordedNodes(blocks, messages)
