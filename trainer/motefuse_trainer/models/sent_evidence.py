"""Evidence as the value that nodes send to the extension network and to the LSTM."""

from dataclasses import dataclass

from motefuse.alarm_policy import Policy
from motefuse.arrays import Ints
from motefuse.rules import Rule
from motefuse_node.rule.evidence import NAT
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.models.evidence.fit import evidence_policy
from motefuse_trainer.models.evidence.steps import with_steps
from motefuse_trainer.models.job import Job
from motefuse_trainer.models.value_features import all_words

_LEAST_MARGIN_NATS = 1.0  # so that a log which shows nothing about its events does not alarm on noise


@dataclass(frozen=True, eq=False)
class SentEvidence:
    rules: tuple[Rule, ...]  # with steps that keep within the message allowance
    words: Ints  # [ticks, channels], as the head would hold them on the thinned dataset
    margin: float  # the sum of the values at which the evidence model would alarm
    policy: Policy


def sends_evidence(dataset: Dataset) -> bool:
    """Evidence cannot tell kinds of event apart or carry a level, and its features need events that last."""
    return dataset.persistent and len(dataset.classes.names) == 2 and not dataset.site.level_channels()


def sent_evidence(job: Job) -> SentEvidence:
    dataset, found = job.dataset.thinned, job.evidence()
    rules = with_steps(dataset, found.rules)
    margin = NAT * max(_LEAST_MARGIN_NATS, found.threshold - found.bias)
    return SentEvidence(rules, all_words(dataset, rules), margin, evidence_policy(dataset, rules, 0.0))
