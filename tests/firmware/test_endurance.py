"""Memory, and power cuts, on MicroPython."""

import msgspec
import pytest

from motefuse.rules import Rule, node_rules
from motefuse.site.schema import Channel, Site
from motefuse_deploy.flashing.bytecode import compiled_firmware
from motefuse_node.rule.fields import DISTANCE

LONG_RUN = """
import gc, micropython
from motefuse_node.config import Config
from motefuse_node.loop import Loop
from motefuse_node.mqtt.transport import MqttTransport
from motefuse_node.node import Node

WRAP = 1 << 30

class World:
    '''A clock that is about to wrap, and a broker that acknowledges everything.'''
    now, ticks, reports, idle, connected, used = WRAP - 5000, 0, 0, True, True, []
    def ticks_ms(self): return self.now
    def ticks_diff(self, later, earlier): return (later - earlier + WRAP // 2) % WRAP - WRAP // 2
    def serve(self, wait_ms): self.now = (self.now + wait_ms) % WRAP
    def publish(self, topic, payload, retain=False):
        self.reports += 1
        self.size = len(payload)
        return True

world = World()
sensors = dict((str(n), lambda n=n: (world.ticks * (n + 1) // 50 % 9) * 1.5) for n in range(8))
transport = MqttTransport(Config("n"), world)
node = Node(transport, sensors, 0)
gc.collect()
world.on_message(b"motefuse/main/node/n/rules", open("rules.json", "rb").read(), True)

def after_step(ticked, left_ms):
    world.ticks += ticked
    node.outbox.take_receipt(node.channels.ruleset.id, 0, node.outbox.tick, False)
    if world.ticks % (TICKS // 4) == 0:
        gc.collect()
        world.used.append(gc.mem_alloc())
        if world.ticks == TICKS:
            raise SystemExit

try:
    Loop(node, world, after_step).run(transport)
except SystemExit:
    pass

from motefuse_node import frame
from motefuse_node.rule.counts import COUNT_LIMIT, FAILED
channels, report, dues = node.channels, bytearray(frame.words_bytes(node.channels.ruleset.rules)), 0
tick = channel = counts = 0  # a new global name could need memory
micropython.heap_lock()
for tick in range(20000):
    for channel in range(8):
        counts = tick // 7 * 2003 * (channel + 1)
        channels.counts[channel] = counts % (2 * COUNT_LIMIT + 2) + FAILED
    if channels.decide():
        dues += 1
        frame.encode_words(report, channels.ruleset.rules, channels.states)
micropython.heap_unlock()
print(max(world.used) - world.used[0], world.reports, world.size, dues)
"""


def payload(rule, channels=8):
    site = Site(
        period_seconds=1, channels={str(n): Channel(node="n", resolution=0.1) for n in range(channels)}
    )
    return msgspec.json.encode(node_rules(site, [rule] * channels)["n"])


@pytest.mark.parametrize("ticks", [20_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("values", "size"), [(False, 17), (True, 41)])
def test_eight_channels_run_in_120_kb_with_no_growth_and_decide_without_allocating(
    micropython, tmp_path, ticks, values, size
):
    rule = Rule(sends_value=values, feature=DISTANCE, high=30, step=20, guard_width=1000, flat_ticks=99)
    (tmp_path / "rules.json").write_bytes(payload(rule))
    (tmp_path / "long_run.py").write_text(f"TICKS = {ticks}\n{LONG_RUN}")
    for name, bytecode in compiled_firmware().items():  # it comes before the source on the path
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(bytecode)
    output = micropython("import long_run", "120K", timeout=120 + ticks / 500)
    growth, reports, found_size, dues = map(int, output.split())
    assert growth <= 64
    assert reports > ticks // 60
    assert dues > 333
    assert size + 1 + 8 <= found_size <= size + 1 + 2 * 8  # its readings take a byte, and one or two each


POWER_CUTS = """
import os, vfs
from motefuse_node import flash_files

class Flash:
    '''After `steps` writes and erases, the power is gone: the last is torn, and no more happen.'''
    def __init__(self):
        self.content, self.steps = bytearray(b"\\xff" * 4096 * 16), 1 << 20
    def readblocks(self, block, buffer, offset=0):
        start = block * 4096 + offset
        buffer[:] = self.content[start : start + len(buffer)]
    def put(self, start, data):
        self.steps -= 1
        if self.steps < 0:
            data = data[: len(data) // 2] if self.steps == -1 else b""
        self.content[start : start + len(data)] = data
        return -5 if self.steps < 0 else 0
    def writeblocks(self, block, buffer, offset=0):
        return self.put(block * 4096 + offset, bytes(buffer))
    def ioctl(self, operation, block):
        if operation == 6:
            return self.put(block * 4096, b"\\xff" * 4096)
        return {4: 16, 5: 4096}.get(operation, 0)

outcomes = ""
for steps in range(60):
    flash = Flash()
    vfs.VfsLfs2.mkfs(flash)
    for stage in range(2):
        vfs.mount(vfs.VfsLfs2(flash), "/board")
        os.chdir("/board")
        if stage:
            outcomes += {OLD: "o", NEW: "n"}.get(flash_files.load(flash_files.RULES), "?")
        else:
            assert flash_files.save(flash_files.RULES, OLD)
            flash.steps = steps
            flash_files.save(flash_files.RULES, NEW)
            flash.steps = 1 << 20
        vfs.umount("/board")
print(outcomes)
"""


def test_a_power_cut_at_any_write_to_littlefs_leaves_the_old_rules_or_the_new(micropython):
    outcomes = micropython(f"OLD, NEW = {payload(Rule())!r}, {payload(Rule(high=5))!r}\n{POWER_CUTS}").strip()
    assert outcomes.startswith("ooo")
    assert set(outcomes.lstrip("o")) == {"n"}
