"""A node on LoRaWAN, whose real UART talks to the fake modem."""

import json

from emulated.wired_modem import WiredModem
from modem.bench import SETTINGS

DRIVE = f"""
import time
from motefuse_node.lorawan.uart_modem import build_modem
heard = []
class Listener:
    def on_join(self): heard.append("joined")
    def on_sent(self, transmitted): heard.append(transmitted)
    def on_downlink(self, port, payload, signal_dbm): heard.append([port, payload.hex(), signal_dbm])
modem = build_modem({SETTINGS | {"tx": 0, "rx": 1, "data_rate": 5}}, time, lambda: 0)
modem.attach(Listener())
while not modem.ready:
    modem.serve(1000)
modem.send(2, bytes(range(242)))
while not modem.ready:
    modem.serve(1000)
"""


def test_the_longest_packets_pass_the_uart_both_ways(power_on, firmware):
    board = power_on(files=firmware | {"drive.py": DRIVE.encode()}, speed=20)
    modem = WiredModem(board, lambda port, payload: (3, payload[::-1]))
    heard = json.loads(board.execute("import drive, json; print(json.dumps(drive.heard))"))
    assert heard == ["joined", [3, bytes(range(242))[::-1].hex(), -90], True]
    assert not modem.fake.violations
