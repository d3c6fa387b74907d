"""Rules by downlink: the head's sender joined to the firmware's receiver."""

import random
import struct
import zlib

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from lorawan.sample_rules import evidence_rules
from motefuse.lorawan.rules_sender import RulesSender, SenderState
from motefuse.lorawan.rules_transfer import encode_transfer, estimate
from motefuse.site.lorawan import Lorawan, Modem
from motefuse.site.schema import Channel, Node, Site
from motefuse_node.flash_files import RULES
from motefuse_node.lorawan.rules_progress import LAST, PIECES, checksum, progress
from motefuse_node.lorawan.rules_receiver import MOST_TRANSFER_BYTES, WINDOW_BITS, tag_of, take_piece

encode = msgspec.json.encode
OLD, NEW, ONE_LIMIT = evidence_rules(0), evidence_rules(1), evidence_rules(0, limit_high=900)
PUSH = OLD.with_next(NEW)


class Files(dict):
    load = dict.get

    def save(self, name, content):
        self[name] = bytes(content)
        return True


class Link:
    """A piece that is queued after one uplink arrives after the next."""

    def __init__(self, stored, room=107, loss=0.0, seed=0, known=True):
        self.files, self.sender = Files({RULES: encode(stored)}), RulesSender()
        self.room, self.loss, self.random = room, loss, random.Random(seed)
        self.queued, self.sent, self.completed, self.refuses = None, [], [], False
        if known:
            self.want(stored)

    def want(self, rules):
        self.wanted = encode(rules)
        self.sender.want(self.wanted)

    def restart_head(self):
        self.sender = RulesSender(msgspec.json.decode(encode(self.sender.state), type=SenderState))
        self.sender.want(self.wanted)

    def deliver(self, piece):
        if rules := take_piece(self.files, piece):
            self.completed.append(bytes(rules))
            if not self.refuses:
                self.files.save(RULES, rules)

    def uplinks(self, count):
        for _ in range(count):
            if self.random.random() < self.loss:
                continue
            self.sender.hear(progress(self.files))
            if self.queued and self.random.random() >= self.loss:
                self.deliver(self.queued)
            self.queued = self.sender.next_piece(self.room)
            if self.queued:
                assert len(self.queued) <= self.room
                self.sent.append(self.queued)

    def finish(self):
        for uplinks in range(5000):
            self.uplinks(1)
            if self.sender.is_done:
                assert self.files[RULES] == self.wanted
                return uplinks
        raise AssertionError("the rules never arrived")


@pytest.mark.parametrize(
    ("stored", "wanted"),
    [
        (OLD, OLD.with_next(ONE_LIMIT)),
        (PUSH, NEW),
        (PUSH, OLD),
        (OLD, replace(OLD, fresh={"c3": 1})),
        (replace(OLD, fresh={"c3": 1}), OLD),
    ],
)
@pytest.mark.parametrize(("room", "most_pieces"), [(107, 1), (43, 2)])
def test_a_small_step_takes_a_piece_or_two(stored, wanted, room, most_pieces):
    link = Link(stored, room)
    link.want(wanted)
    link.finish()
    link.uplinks(10)
    assert 1 <= len(link.sent) <= most_pieces


@pytest.mark.parametrize("known", [True, False])
def test_a_perfect_link_wastes_no_downlink_even_if_the_head_restarts(known):
    link = Link(OLD, known=known)
    link.want(PUSH)
    link.uplinks(1)
    expected = link.sender.remaining(link.room)
    assert expected.bytes == len(encode_transfer(encode(OLD) if known else b"", encode(PUSH)))
    link.uplinks(6)
    link.restart_head()
    link.finish()
    assert len(link.sent) == expected.pieces and link.completed == [encode(PUSH)]


def test_the_estimate_is_near_the_time_on_a_lossy_link():
    nodes = {"n": Node(lorawan=Modem(dev_eui="01" * 8, tx=0, rx=1))}
    network = Lorawan(server="chirpstack", application="a", region="EU868", downlinks_a_day=100)
    channels = {"c": Channel(node="n")}
    site = Site(period_seconds=60, heartbeat_ticks=60, channels=channels, nodes=nodes, lorawan=network)
    hours = []
    for seed in range(10):
        link = Link(OLD, loss=network.loss, seed=seed)
        link.room = network.data_rate(None).downlink_bytes - 8  # the rest is for a receipt
        link.want(PUSH)
        hours.append(link.finish())
    expected = estimate(site, "n", encode(OLD), encode(PUSH))
    assert sum(hours) / len(hours) == pytest.approx(expected.seconds / 3600, rel=0.15)


@pytest.mark.parametrize("seed", range(8))
def test_lost_repeated_and_abandoned_pieces_give_only_rules_that_were_wanted(seed):
    link, wanted = Link(OLD, loss=0.3, seed=seed), [OLD, PUSH, OLD.with_next(ONE_LIMIT), NEW]
    for _ in range(40):
        if link.random.random() < 0.2:
            link.want(link.random.choice(wanted))
        link.room = link.random.randint(5, 222)
        link.uplinks(4)
        if link.sent:
            link.deliver(link.random.choice(link.sent))
    link.room = 107
    link.uplinks(3)
    link.finish()
    assert set(link.completed) <= set(map(encode, wanted))


@pytest.mark.parametrize("then", [replace(PUSH, fresh={"c3": 1}), NEW])
def test_an_accept_or_a_switch_keeps_the_pieces_of_a_push(then):
    link = Link(OLD)
    link.want(PUSH)
    link.uplinks(21)
    left, before = link.sender.remaining(link.room).pieces, len(link.sent)
    link.want(then)
    link.finish()
    assert len(link.sent) - before <= left + 1


def test_an_accept_that_was_withdrawn_is_not_delivered():
    link = Link(OLD)
    link.want(replace(PUSH, fresh={"c3": 1}))
    link.uplinks(21)
    link.want(PUSH)
    link.finish()
    assert link.completed == [encode(PUSH)]


def test_refused_rules_are_tried_a_few_times_and_others_are_still_sent():
    link = Link(OLD)
    link.refuses = True
    link.want(OLD.with_next(ONE_LIMIT))
    link.uplinks(100)
    assert link.sender.is_refused and len(link.sent) == len(link.completed) == 4
    link.refuses = False
    link.want(PUSH)
    link.finish()


def test_damaged_pieces_are_sent_again():
    link = Link(OLD)
    link.want(PUSH)
    link.uplinks(8)
    link.files[PIECES] = link.files[PIECES][:20] + b"wrong" + link.files[PIECES][25:]
    link.finish()
    assert link.completed == [encode(PUSH)]


def take_whole(files, transfer):
    return take_piece(files, struct.pack("<HH", tag_of(transfer, checksum(files[RULES])), LAST) + transfer)


def transfer_of(steps, length, crc=0):
    return struct.pack("<HI", length, crc) + zlib.compress(steps, 9, -WINDOW_BITS)


BAD_TRANSFERS = [
    transfer_of(bytes(5_000_000), 100),
    transfer_of(struct.pack("<HHH", 60_000, 0, 0) + bytes(60_000), 60_000, zlib.crc32(bytes(60_000))),
    transfer_of(struct.pack("<HHH", 0, 60_000, 100), 100),
    transfer_of(struct.pack("<HHH", 3, 0, 0) + b"abc", 3),
    transfer_of(b"", 3),
    b"\3\0\0\0\0\0\xff\xff",
    b"x",
]


@pytest.mark.parametrize("transfer", BAD_TRANSFERS, ids=range(len(BAD_TRANSFERS)))
def test_a_bomb_or_a_wrong_result_is_refused(transfer):
    with pytest.raises(ValueError, match=r"damaged|too long"):
        take_whole(Files({RULES: encode(OLD)}), transfer)


def test_a_transfer_cannot_fill_the_flash():
    files = Files()
    for offset in range(0, 30_000, 200):
        take_piece(files, struct.pack("<HH", 1, offset) + bytes(200))
    assert MOST_TRANSFER_BYTES - 200 < len(files[PIECES]) < MOST_TRANSFER_BYTES + 200


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.binary(max_size=30), max_size=4), st.binary(max_size=40), st.integers(0, 50))
def test_any_bytes_give_no_rules_and_no_other_error(pieces, steps, length):
    files = Files({RULES: b"x" * 100})
    for piece in pieces:
        assert take_piece(files, piece) is None and len(progress(files)) in (3, 7)
    with pytest.raises(ValueError):
        take_whole(files, transfer_of(steps, length, 1))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.binary(min_size=1, max_size=40), min_size=1, max_size=6), st.randoms())
def test_any_content_is_rebuilt_from_any_other(parts, chance):
    old, new = (b"".join(chance.choices(parts, k=6)) for _ in range(2))
    assert take_whole(Files({RULES: old}), encode_transfer(old, new)) == new


def test_micropython_rebuilds_and_loads_rules_and_refuses_bad_ones(micropython, tmp_path):
    link = Link(OLD)
    link.want(PUSH)
    link.finish()
    (tmp_path / RULES).write_bytes(encode(OLD))
    bad = [struct.pack("<HH", tag_of(one, checksum(encode(OLD))), LAST) + one for one in BAD_TRANSFERS]
    printed = micropython(f"""
from motefuse_node import flash_files
from motefuse_node.lorawan.rules_progress import progress
from motefuse_node.lorawan.rules_receiver import take_piece
from motefuse_node.ruleset import load_rules
for piece in {bad}:
    try:
        take_piece(flash_files, piece)
    except ValueError:
        print("refused")
for piece in {link.sent}:
    rules = take_piece(flash_files, piece)
flash_files.save("rules.json", rules)
print(*[one.id for one in load_rules(rules)], progress(flash_files).hex())
""")
    taken = [str(OLD.id), str(NEW.id), checksum(encode(PUSH)).hex()]
    assert printed.split() == ["refused"] * len(bad) + taken
    assert (tmp_path / RULES).read_bytes() == encode(PUSH)
