"""A board on LoRaWAN: the real node and the real driver, with the fake modem on its UART."""

from functools import partial

import msgspec

from motefuse.lorawan.regions import REGIONS, airtime_seconds
from motefuse_deploy.rehearsal.fake_modem import FakeModem
from motefuse_node.flash_files import RULES
from motefuse_node.lorawan.join_backoff import JoinBackoff
from motefuse_node.lorawan.node import LorawanNode
from motefuse_node.lorawan.rui3 import Rui3Modem
from simulation.board import Board, Machine
from simulation.lorawan.network import Packet

_JOIN_PAYLOAD_BYTES = 10  # a join is as long as an uplink with this many
_RECEIVE_DELAYS_MS = {"chirpstack": 1000, "things_stack": 5000}
_BUSY_STEP_MS = 250


class RadioBoard(Board):
    """It was flashed with `rules`. The modem shares its power, and stays on while the board sleeps."""

    def __init__(self, name, site, broker, random, read, network, rules):
        super().__init__(name, site, broker, random, read)
        self._network, self._settings = network, _modem_settings(site, name)
        self._flash[RULES] = msgspec.json.encode(rules)
        self.modem = FakeModem(
            Machine(broker.clock, rate=1),
            lambda *keys: network.join(name),
            self._transmit,
            _RECEIVE_DELAYS_MS[site.lorawan.server],
        )

    @property
    def stored_rules(self):
        return self._flash[RULES]

    @property
    def is_joined(self):
        """Whether a packet would reach the server, as far as that is up to the board and its session."""
        has_problem = self._node is not None and self._transport.problem
        return self.modem.joined and self.name in self._network.sessions and not has_problem

    def lose_power(self):
        super().lose_power()
        self.modem.restart()

    def _build_node(self, period_ms):
        def build_modem():
            self.modem.read(self.modem.any())  # a new UART has nothing in its buffer
            joins = JoinBackoff(
                self._settings["join_airtime_ms"],
                self._machine,
                self._flash,
                lambda: node.outbox.tick * period_ms // 1000,
                partial(self._random.getrandbits, 8),
            )
            return Rui3Modem(self.modem, self._machine, self._settings, joins)

        boot, link = self._random.getrandbits(16), self._site.node_link(self.name)
        node = LorawanNode(build_modem, self._sensors, boot, period_ms, link, self._flash, self._machine, str)
        return node.transport, node

    def _serve(self):
        """The modem answers a command at once, so a whole conversation fits in one step."""
        self._transport.serve(0)
        while self._transport.modem and (waiting := self.modem.any()):
            self._transport.serve(0)
            if self._asleep and self.modem.any() == waiting:
                return  # the board is not listening

    def _next_step_at(self):
        modem, backlogs = self._transport.modem, self._node.outbox.backlogs
        if modem is None or self.modem.any():
            wait_ms = 1
        elif modem.busy:
            wait_ms = min(self.modem.next_event_ms() or _BUSY_STEP_MS, 1000)
        elif self._schedule or (
            self._is_just_after_tick() and any(one.changes and not one.overdue for one in backlogs)
        ):
            wait_ms = 1000
        elif modem.ready:
            wait_ms = self._left_ms
        else:
            wait_ms = self._node.period_ms // 10
        return self._after(min(wait_ms, self._left_ms))

    def _transmit(self, port, payload, data_rate, airtime_ms):
        if downlink := self._network.carry(
            Packet(self._clock.now, self.name, port, payload, airtime_ms / 1000)
        ):
            self.modem.downlink(*downlink)


def _modem_settings(site, node):
    network, modem = site.lorawan, site.modems()[node]
    region = REGIONS[network.region]
    join_factor = region.join_spreading_factor or network.spreading_factor_of(modem)
    return {
        "region": network.region,
        "sub_band": network.sub_band if region.has_sub_bands else None,
        "data_rate": network.data_rate(modem).number,
        "join_airtime_ms": round(1000 * airtime_seconds(_JOIN_PAYLOAD_BYTES, join_factor)),
        "dev_eui": modem.eui,
        "join_eui": modem.join_eui,
        "app_key": "5a" * 16,
        "low_power": site.nodes[node].sleep,
    }
