"""Links that flip or lose a sensor's bit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from motefuse.arrays import Floats, Ints
from motefuse.errors import MotefuseError
from motefuse.site.schema import Site
from motefuse_node.rule.word import BIT, KNOWN


@dataclass(frozen=True)
class Link:
    """The error rates of one sensor's link to the head.

    Args:
        flip_to_one: The probability that a 0 arrives as a 1.
        flip_to_zero: The probability that a 1 arrives as a 0.
        loss: The probability that a bit does not arrive.

    Example:
        >>> from motefuse_trainer.research import Link
        >>> Link(loss=0.1)
        Link(flip_to_one=0.0, flip_to_zero=0.0, loss=0.1)
    """

    flip_to_one: float = 0.0
    flip_to_zero: float = 0.0
    loss: float = 0.0

    def __post_init__(self) -> None:
        if not all(0 <= chance <= 1 for chance in (self.flip_to_one, self.flip_to_zero, self.loss)):
            raise MotefuseError(f"A link's chances must be from 0 to 1, unlike those of {self}.")


class Links:
    def __init__(self, links: Sequence[Link]) -> None:
        self.each = tuple(links)
        self.perfect = set(links) == {Link()}
        self.alike = len(set(links)) == 1
        # [links, bit sent]: the chance of hearing 1 if anything is heard.
        self.reads_one: Floats = np.array([[link.flip_to_one, 1 - link.flip_to_zero] for link in links])
        self.arrives: Floats = np.array([1 - link.loss for link in links], float)
        self.delivers_one: Floats = self.reads_one * self.arrives[:, None]

    @classmethod
    def of(cls, site: Site, sends_bits: bool = True) -> "Links":
        """A LoRaWAN node's bits take the loss of its link, unless their channel gives its own.

        The head holds a bit through lost packets, so it lacks one only once the node's timeout has run out.
        """
        timed_out = site.lorawan.loss**site.lorawan.heartbeats_to_miss if site.lorawan and sends_bits else 0.0
        losses = dict.fromkeys(site.modems(), timed_out)
        return cls(
            [
                Link(one.flip_to_one, one.flip_to_zero, one.loss or losses.get(one.node, 0.0))
                for one in site.channels.values()
            ]
        )

    def transmit(self, words: Ints, random: np.random.Generator) -> Ints:
        """Apply random flips and losses to words whose last axis is the channel."""
        chance = np.where(words & BIT, self.reads_one[:, 1], self.reads_one[:, 0])
        bits = np.where(random.random(words.shape) < chance, KNOWN | BIT, KNOWN)
        heard = (words & KNOWN != 0) & (random.random(words.shape) < self.arrives)
        return np.asarray(words & ~(KNOWN | BIT) | bits * heard, np.int32)
