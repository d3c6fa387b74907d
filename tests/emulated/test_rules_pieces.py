"""A board takes a push by downlink, with rules at the limits of docs/limits.md."""

import msgspec

from lorawan.sample_rules import evidence_rules
from motefuse.lorawan.rules_sender import RulesSender
from motefuse.rules import board_bytes
from motefuse_node.config import BOARD_BYTES
from motefuse_node.lorawan.rules_progress import checksum

TAKE = """
import gc, time
from motefuse_node import board, flash_files
from motefuse_node.node import Node
class Transport:
    def attach(self, node): pass
    def send_status(self, status): assert status["refused"] is None, status
node = Node(Transport(), dict(), 1, log=len)
node.store_rules = lambda rules: flash_files.save("rules.json", rules)
node.on_rules(flash_files.load("rules.json"), True)
spare = [bytearray(1000) for _ in range(20)]
from motefuse_node.lorawan.rules_receiver import take_piece
for name in "push", "accept", "switch":
    began = time.ticks_ms()
    rules = take_piece(flash_files, flash_files.load(name))
    rebuilt_ms = time.ticks_diff(time.ticks_ms(), began)
    node.on_rules(rules, True)
    gc.collect()
    print(len(node.sets), rebuilt_ms, gc.mem_free())
    rules = None
"""


def test_the_largest_rules_are_rebuilt_within_the_heap_and_the_watchdogs_time(power_on, firmware):
    old, new = evidence_rules(0, 13), evidence_rules(1, 13)
    assert board_bytes(old) > 0.9 * BOARD_BYTES
    push = old.with_next(new)
    steps = {"push": push, "accept": msgspec.structs.replace(push, fresh={"c1": 1}), "switch": new}
    stored = msgspec.json.encode(old)
    files = firmware | {"rules.json": stored}
    for name, rules in steps.items():
        sender = RulesSender()
        sender.want(msgspec.json.encode(rules), [stored])
        sender.hear(checksum(stored))
        files[name], stored = sender.next_piece(16_000), msgspec.json.encode(rules)
    board = power_on(files=files | {"take.py": TAKE.encode()})
    rows = [list(map(int, line.split())) for line in board.execute("import take").strip().splitlines()]
    print(rows)
    assert [sets for sets, _, _ in rows] == [2, 2, 1]
    assert max(rebuilt_ms for _, rebuilt_ms, _ in rows) < 2000
    assert board.files()["rules.json"] == stored
