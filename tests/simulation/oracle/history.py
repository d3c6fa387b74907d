"""What happened in a finished run, in the terms that the oracle asks about."""

import json
import math
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from motefuse.mqtt import topics
from simulation.sites import CLUSTER, VERSIONS, bundle_of


class Decision(NamedTuple):
    seq: int
    time: float  # when the head made it
    fields: dict

    @property
    def name(self):
        return self.fields["decision"]


class History:
    def __init__(self, world):
        self.world, self.faults = world, world.faults.happened
        self.answers = world.operator.answers()
        self.published = self.decisions(
            payload for _, topic, payload in world.broker.log if topic == topics.decision(CLUSTER)
        )

    def decisions(self, payloads):
        """These decisions in the order in which they were made, with no repeats and no wills."""
        found = {}
        for fields in map(json.loads, payloads):
            if fields["seq"] is not None:
                time = self.world.head.clock.true_time(datetime.fromisoformat(fields["time"]).timestamp())
                found.setdefault(fields["seq"], Decision(fields["seq"], time, fields))
        return sorted(found.values(), key=lambda decision: decision.seq)

    @cached_property
    def alarms(self):
        """When each alarm that reached the broker began and ended."""
        spans = []
        for decision in self.published:
            in_force = spans and spans[-1][1] == math.inf
            if decision.name == "alarm" and not in_force:
                spans.append([decision.time, math.inf])
            elif decision.name != "alarm" and in_force and decision.fields["tick"] is not None:
                spans[-1][1] = decision.time
        return spans

    @cached_property
    def trained_since(self):
        """When a trained bundle first decided. Until then, the head had only its site file's hard limits.

        A head that never switches is excused nothing.
        """
        design = self.world.design
        if not design.runs_site_file:
            return -math.inf
        trained = {bundle_of(design, version).id for version in range(VERSIONS)}
        made = self.decisions(self.world.head.decisions)
        return next((one.time for one in made if one.fields["model"] in trained), -math.inf)

    def arrivals(self, topic):
        """For each message on a topic that the head read: when, when the broker took it, and its payload."""
        delivered = self.world.head.route.delivered
        return [(time, sent, message.payload) for time, sent, message in delivered if message.topic == topic]

    def comebacks(self):
        """When the head made its first decision after each of its faults."""
        ends = [fault.end for fault in self.faults if fault.target == "head"]
        return [next(one.time for one in self.published if one.time >= end - 0.001) for end in ends]

    def taken(self, *verbs):
        """Each of these requests that reached the head, with the time. A duplicate is there twice."""
        requests = self.world.operator.requests
        return sorted(
            (time, requests[int(json.loads(payload)["id"])])
            for verb in verbs
            for time, _, payload in self.arrivals(topics.request(CLUSTER, verb))
        )

    def granted(self, request):
        return request.id in self.answers and self.answers[request.id][1] is None

    def troubles(self, nodes):
        """The spans in which a fault can delay these nodes' messages, each with the time to recover."""
        spans = []
        for fault in sorted(self.faults):
            # Twins throw each other off the broker. Only a sleeping one is slow to come back.
            harmless = fault.kind == "twin" and fault.target not in self.world.site.nodes
            if fault.target in ("head", "broker", "server", *nodes) and fault.can_delay and not harmless:
                end = fault.end + self.world.settle_seconds
                if spans and fault.start <= spans[-1][1] + self.world.design.period_seconds:
                    spans[-1][1] = max(spans[-1][1], end)
                else:
                    spans.append([fault.start, end])
        return spans

    def delivered_by(self, time, nodes):
        """The latest that the head may learn of what these nodes knew at a time."""
        return next((end for start, end in self.troubles(nodes) if start <= time <= end), time)

    def undelivered_since(self, time, nodes):
        """The earliest of these nodes' readings that the head may still lack at a time."""
        return next((start for start, end in self.troubles(nodes) if start < time <= end), time)
