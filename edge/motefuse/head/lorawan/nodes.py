"""A LoRaWAN node at the head. Its packets become ordinary reports and statuses, and downlinks answer them."""

from collections.abc import Mapping

import msgspec

from motefuse.durations import duration
from motefuse.head.clock import Clock
from motefuse.head.detection.cluster import Cluster
from motefuse.head.events import Event, NodeStatusDue
from motefuse.head.inputs.router import Router
from motefuse.head.lorawan.servers import Downlink, Uplink
from motefuse.head.storage.state_db import StateDb
from motefuse.lorawan.node_link import NodeLink
from motefuse.lorawan.regions import REGIONS
from motefuse.lorawan.rules_transfer import piece_seconds
from motefuse.mqtt import topics
from motefuse.site.schema import Site
from motefuse_node.config import OFFLINE, ONLINE
from motefuse_node.lorawan.packets import REPORT_PORT

_DAY_SECONDS = 86_400
_LONG_AGO = 0.0  # in seconds since 1970


class RadioNode:
    def __init__(self, cluster: Cluster, name: str, state: StateDb, router: Router, clock: Clock) -> None:
        self._cluster, self._name, self._state = cluster, name, state
        self._router, self._clock = router, clock
        self._stored = state.radio(cluster.name, name)
        self._heard_at = cluster.now  # the head's tick
        self.link = NodeLink(self._site(), name, self._stored.link)
        self.follow()

    @property
    def status(self) -> bytes:
        """What its status topic should hold; empty if nothing is known yet."""
        return OFFLINE if self._stored.is_offline else self._stored.status

    def follow(self) -> None:
        """Take up the rules that the cluster wants it to have now."""
        cluster, name = self._cluster, self._name
        self.link.use_site(self._site())
        self._stored.airtime_seconds = self.link.airtime_seconds(self._clock.time())
        if wanted := cluster.node_rules().get(name):
            replayers = (cluster.running.batch.replayer, *cluster.earlier)
            self.link.want_rules(
                wanted, [one.node_rules[name] for one in replayers if name in one.node_rules]
            )

    def take(self, uplink: Uplink, is_fresh: bool) -> list[Event]:
        """Raises ValueError if it is no packet of the firmware's."""
        # With no port, the modem has answered the network, which does not show that the node runs.
        # Of a late packet only a report matters, as it may raise an alarm.
        if not uplink.port or (not is_fresh and uplink.port < REPORT_PORT):
            return []
        cluster, name, stored, status_before = self._cluster, self._name, self._stored, self.status
        received_at = (uplink.seconds or None) if is_fresh else _LONG_AGO
        boot_before = self._boot()
        report, status = self.link.take_uplink(
            uplink.port, uplink.payload, self._clock.time(), received_at, self._clock.monotonic()
        )
        events: list[Event] = []
        # A node on Wi-Fi would have left its last will. Here the head must itself drop the earlier words.
        if is_in_safe_mode := bool(status and msgspec.json.decode(status)["safe_mode"]):
            self.link.lose_inputs()
        if is_in_safe_mode or (boot_before not in (None, self._boot()) and not self._sends_under_running()):
            events += self._router.lose_channels(cluster, [name], [])
        if report:
            events += self._router.take(topics.report(cluster.name, name), report, False)
        if status:
            events += self._router.take_radio_status(cluster, name, status)
        if is_fresh:
            self._heard_at, stored.is_offline = cluster.now, False
            stored.spreading_factor = uplink.spreading_factor
            stored.status = status or stored.status or self._bare_status()
        if self.status != status_before:
            events.append(NodeStatusDue(cluster, name, self.status))
        return events

    def take_receipt(self, receipt: Mapping[str, int]) -> None:
        """Call this once what it confirms is on the disk."""
        if "off_ticks" in receipt:
            self.link.take_outage(receipt["boot"], receipt["tick"], receipt["off_ticks"])
        else:
            self.link.take_receipt(receipt["rules"], receipt["boot"], receipt["tick"], bool(receipt["gap"]))

    def answer(self, uplink: Uplink) -> Downlink | None:
        """Call this after a fresh uplink and its receipts. A downlink is first counted on the disk."""
        site, link, now = self._site(), self.link, self._clock.time()
        assert site.lorawan is not None
        # The server throws away what does not fit the data rate at which the node really sends.
        planned = site.lorawan.data_rate(site.modems()[self._name])
        heard = REGIONS[site.lorawan.region].data_rates.get(uplink.spreading_factor, planned)
        link.downlink_bytes = min(planned.downlink_bytes, heard.downlink_bytes)
        downlink = link.next_downlink(now)
        if not self._state.save_radio(self._cluster.name, self._name) or downlink is None:
            return None
        life_seconds = min(_DAY_SECONDS, site.node_timeout_ticks(self._name) * site.period_seconds)
        return Downlink(downlink.port, downlink.payload, (uplink.seconds or now) + life_seconds)

    def tick(self, is_listening: bool) -> list[Event]:
        """There is no last will, so a node is offline once the head has listened for its whole timeout."""
        cluster, stored = self._cluster, self._stored
        stored.airtime_seconds = self.link.airtime_seconds(self._clock.time())
        if not is_listening:
            self._heard_at = cluster.now
        if stored.is_offline or cluster.now - self._heard_at <= self._site().node_timeout_ticks(self._name):
            return []
        stored.is_offline = True
        self.link.lose_inputs()
        self._state.save_radio(cluster.name, self._name)
        return [NodeStatusDue(cluster, self._name, OFFLINE)]

    def pieces_left(self) -> int:
        """How many more downlinks its new rules need, by the progress that it last reported."""
        return self.link.rules.remaining(self.link.downlink_bytes).pieces

    def problem(self) -> str:
        """Why it lacks the rules that the cluster decides with; empty if it has them, or was never heard."""
        cluster, name = self._cluster, self._name
        if self.link.rules.is_refused:
            return f"Node {name} cannot take its rules by LoRaWAN. Flash it with --bundle."
        rule_ids = self._rule_ids()
        if not rule_ids or any(one.reads(name, each) for one in cluster.detectors for each in rule_ids):
            return ""
        pieces = self.pieces_left()
        time = f"about {duration(pieces * piece_seconds(self._site(), name))}" if pieces else "hours or days"
        return (
            f"Node {name} was last heard on other rules, so its channels are unknown until downlinks have "
            f"brought the new ones, which takes {time}. It is quicker to flash it again. If the head was "
            "restarted on a changed file, you can restart it on the former one, and use `apply` or `push`, "
            "which leave no gap."
        )

    def _boot(self) -> int | None:
        streams = self._stored.link.streams
        return streams[-1].boot if streams else None

    def _rule_ids(self) -> list[int]:
        """The ids of the rules under which its present boot has reported."""
        boot = self._boot()
        return [stream.rule_id for stream in self._stored.link.streams if stream.boot == boot]

    def _sends_under_running(self) -> bool:
        return any(self._cluster.running.reads(self._name, rule_id) for rule_id in self._rule_ids())

    def _site(self) -> Site:
        """The running site, unless only the staged one has this node on LoRaWAN."""
        sites = (detector.site for detector in self._cluster.detectors)
        return next(site for site in sites if self._name in site.nodes and site.nodes[self._name].lorawan)

    def _bare_status(self) -> bytes:
        """A minimal status, for a node whose reports have arrived but whose own status has not."""
        streams = self._stored.link.streams
        return msgspec.json.encode(
            {"state": ONLINE.decode(), "rules": streams[-1].rule_id if streams else None}
        )
