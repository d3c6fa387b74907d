"""The Python API for experiments with densities, links and costs, with no log or site."""

from motefuse_trainer.bits.links import Link
from motefuse_trainer.scenarios import simulate
from motefuse_trainer.vote.designing import Density, Design, Interval, design
from motefuse_trainer.vote.rule import VoteRule

__all__ = ["Density", "Design", "Interval", "Link", "VoteRule", "design", "simulate"]
