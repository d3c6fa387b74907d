"""The connections that carry decisions, so that a dead head leaves no `clear` at the broker."""

import math
from collections.abc import Callable, Sequence

from motefuse.head.decisions.payload import life_seconds, write_decision
from motefuse.head.detection.cluster import Cores
from motefuse.mqtt import topics
from motefuse.mqtt.address import Address
from motefuse.mqtt.connection import Link

MOST_WILLS = 16  # with more clusters than this, decisions expire instead of each having a connection


class Outlets:
    def __init__(
        self,
        address: Address,
        cores: Cores,
        clusters: Sequence[str],
        head_name: str,
        on_up: Callable[[Sequence[int]], None],
    ) -> None:
        """`on_up` gets the clusters whose connection has just been made."""
        self._cores, self._topics = cores, [topics.decision(cluster) for cluster in clusters]
        self._expiring = len(clusters) > MOST_WILLS

        def with_will(cluster: int) -> Link:
            def will() -> tuple[str, bytes]:
                bundle, head = cores.running[cluster]
                return self._topics[cluster], write_decision(
                    bundle, head_name, head.parting_verdict(cluster), None
                )

            return Link(
                address, f"{self._topics[cluster]} {head_name}", on_up=lambda: on_up([cluster]), will=will
            )

        if self._expiring:
            identity = " ".join(["decisions", head_name, *sorted(clusters)])
            self.links = [Link(address, identity, on_up=lambda: on_up(range(len(clusters))), mqtt5=True)]
        else:
            self.links = list(map(with_will, range(len(clusters))))

    def publish(self, cluster: int, payload: bytes, retain: bool = True) -> None:
        # Brokers count expiry in whole seconds of their own clock, so it can come a second early.
        site = self._cores.running[cluster].bundle.network.site
        expiry_seconds = math.ceil(life_seconds(site)) + 1 if self._expiring else 0
        self._link(cluster).publish(self._topics[cluster], payload, retain, expiry_seconds)

    def has_delivered(self, cluster: int) -> bool:
        return (link := self._link(cluster)).up and link.flushed

    def _link(self, cluster: int) -> Link:
        return self.links[0 if self._expiring else cluster]
