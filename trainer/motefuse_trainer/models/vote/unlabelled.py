"""A vote for a log in which nobody has marked the events: each bit says that its channel is new."""

import numpy as np
from msgspec.structs import replace

from motefuse.arrays import Ints
from motefuse.errors import MotefuseError
from motefuse.network import Network
from motefuse.rules import Rule
from motefuse_node.rule.evidence import NAT
from motefuse_node.rule.word import FLAG_BITS
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.models.bits.evidence_bits import with_bit
from motefuse_trainer.models.evidence.fit import calibrate
from motefuse_trainer.models.evidence.steps import evidence_words
from motefuse_trainer.models.job import Job
from motefuse_trainer.models.vote.fit import vote_network
from motefuse_trainer.models.vote.rule import VoteRule
from motefuse_trainer.models.vote.search import fixed_count
from motefuse_trainer.progress import OnMessage


def fit_unlabelled(job: Job, on_note: OnMessage) -> Network:
    channels = len(job.dataset.counts)
    needed = _votes_needed(job.options.fusion, channels)

    def shared_evidence(dataset: Dataset, rules: tuple[Rule, ...]) -> Ints:
        """The sum of the strongest channels that could carry the vote, each cut down to the weakest."""
        evidence = evidence_words(dataset, rules) >> FLAG_BITS
        return np.asarray(needed * np.partition(evidence, -needed, axis=0)[-needed])

    novel, level = calibrate(job, on_note, shared_evidence)
    rules = [with_bit(rule, level / needed / NAT) for rule in novel]
    if needed > 1:
        # Hysteresis makes one bit last longer and no more often, but would bring several together more often.
        rules = [replace(rule, hysteresis=0) for rule in rules]
    return vote_network(job.dataset, rules, VoteRule.at_least(needed, channels))


def _votes_needed(fusion: str, channels: int) -> int:
    if fusion in ("auto", "k-of-l"):
        return 1
    if not (count := fixed_count(fusion, channels)):
        raise MotefuseError("With no labels the fusion rule is a count: give --fusion or, and, or a number.")
    return count
