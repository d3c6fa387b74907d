"""The Python API for experiments with densities, links and costs, with no log or site."""

from motefuse_trainer.models.bits.links import Link
from motefuse_trainer.models.vote.rule import VoteRule
from motefuse_trainer.research.vote_design import Density, Design, Interval, design
from motefuse_trainer.scenarios import simulate

__all__ = ["Density", "Design", "Interval", "Link", "VoteRule", "design", "simulate"]
