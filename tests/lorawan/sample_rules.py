"""Rules of the size that training gives, with seeded numbers."""

import random

from motefuse.evidence_rule import Evidence
from motefuse.rules import Rule, node_rules
from motefuse.site.schema import Channel, Site
from motefuse_node.rule.fields import EVIDENCE


def evidence_rules(seed, channels=9, **first_rule):
    """Another seed stands for another training. `first_rule` has fields for the first channel's rule."""
    chance = random.Random(seed)
    named = {f"c{at}": Channel(node="n", resolution=0.001) for at in range(channels)}
    rules = []
    for at in range(channels):
        tables = tuple((one % 5, chance.randint(-900, 5000), chance.randint(-30, 30)) for one in range(36))
        evidence = Evidence(home=chance.randint(0, 5000), thresholds=tables)
        rules.append(
            Rule(sends_value=True, feature=EVIDENCE, evidence=evidence, **({} if at else first_rule))
        )
    return node_rules(Site(period_seconds=60, heartbeat_ticks=60, channels=named), rules)["n"]
