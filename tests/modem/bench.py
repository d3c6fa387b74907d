"""The RUI3 driver wired to the fake modem in virtual time. It runs on CPython and on MicroPython."""

import json
import random

from motefuse_node.lorawan.join_backoff import JoinBackoff
from motefuse_node.lorawan.rui3 import Rui3Modem

KEY = "2b7e151628aed2a6abf7158809cf4f3c"
SETTINGS = {
    "region": "EU868",
    "sub_band": None,
    "data_rate": 3,
    "join_airtime_ms": 206,
    "dev_eui": "70b3d57ed0000001",
    "join_eui": "0000000000000000",
    "app_key": KEY,
    "low_power": True,
}
HOUR = 3600
_WRAP = 1 << 30


class Bench:
    """It is also the clock, the flash, the UART and the listener. `noise` changes what the modem says."""

    def __init__(self, fake_modem, **settings):
        random.seed(0)
        self.now_ms, self.settings = 0, dict(SETTINGS, **settings)
        self.files, self.heard, self.sent, self.join_seconds, self.problems = {}, [], [], [], set()
        self.has_gateway, self.replies, self.noise, self.stray = True, [], lambda content: content, b""
        self.fake = fake_modem(self, self._answer_join, self._answer_uplink)
        self.boot()

    def boot(self, from_deep_sleep=False):
        self.fake.read(10_000)
        if not from_deep_sleep:
            self._started_ms = self.now_ms
        joins = JoinBackoff(
            self.settings["join_airtime_ms"],
            self,
            self,
            lambda: (self.now_ms - self._started_ms) // 60_000 * 60,
            lambda: random.getrandbits(8),
        )
        self.modem = Rui3Modem(self, self, self.settings, joins)
        self.modem.attach(self)

    def run(self, seconds, until=lambda: False, timeout_ms=1000):
        end_ms = self.now_ms + 1000 * seconds
        while self.now_ms < end_ms and not until():
            began = self.now_ms
            self.modem.serve(timeout_ms)
            assert self.now_ms - began <= timeout_ms
            assert KEY[:8] not in (self.modem.problem or "").lower()
            self.problems.add(self.modem.problem)

    def settle(self):
        self.run(120, lambda: not self.modem.busy)
        assert not self.modem.busy

    def become_ready(self, seconds=30):
        self.run(seconds, lambda: self.modem.ready, 1000 if seconds < HOUR else 60_000)
        assert self.modem.ready and self.modem.problem is None, self.modem.problem

    def send(self, payload=b"hello"):
        """What the listener heard of it."""
        assert self.modem.ready
        self.heard.clear()
        self.modem.send(2, payload)
        assert self.modem.busy and not self.modem.ready
        self.run(60, lambda: True in self.heard or False in self.heard)
        return self.heard[:]

    def had_problem(self, words):
        return any(words in problem for problem in self.problems if problem)

    def _answer_join(self, dev_eui, join_eui, app_key):
        self.join_seconds.append(self.now_ms / 1000)
        return self.has_gateway and (dev_eui, join_eui, app_key) == (SETTINGS["dev_eui"], "0" * 16, KEY)

    def _answer_uplink(self, port, payload, data_rate, airtime_ms):
        self.sent.append((port, payload, data_rate))
        if self.replies:
            assert self.fake.downlink(*self.replies.pop(0))

    def on_join(self):
        self.heard.append("joined")

    def on_sent(self, transmitted):
        self.heard.append(transmitted)

    def on_downlink(self, port, payload, signal_dbm):
        self.heard.append((port, payload, signal_dbm))

    def ticks_ms(self):
        return (self.now_ms - 5000) % _WRAP

    def ticks_diff(self, later, earlier):
        return (later - earlier + _WRAP // 2) % _WRAP - _WRAP // 2

    def sleep_ms(self, duration):
        self.now_ms += duration

    def load(self, name):
        return self.files.get(name)

    def save_json(self, name, document):
        self.files[name] = json.dumps(document).encode()

    def write(self, content):
        return self.fake.write(content)

    def any(self):
        if not self.stray and (content := self.fake.read(1000)):
            self.stray = self.noise(content)
        return len(self.stray)

    def read(self, count):
        content, self.stray = self.stray[:count], self.stray[count:]
        return content
