"""Other makers' LoRaWAN sensors, through a whole head in virtual time."""

import hashlib
from base64 import b64encode

import pytest
from msgspec.structs import replace

from motefuse.errors import MotefuseError
from motefuse.head.service import run_head
from motefuse.limits_bundle import limits_bundle
from motefuse.mqtt import topics
from motefuse.site.lorawan import Modem
from motefuse.site.schema import Channel, Node, Site
from motefuse.site.sources import LorawanSensor
from motefuse_deploy.rehearsal.fake_network_server import FakeNetworkServer
from simulation.broker import VirtualBroker, VirtualClock
from simulation.head import VirtualHead

EUI, ELSEWHERE = "70b3d57ed00000ab", "mqtt://127.0.0.1:1"


def bundle(lorawan, **settings):
    source = LorawanSensor("70-B3-D5-7E-D0-00-00-AB", "air.t", **settings)
    channels = {"t": Channel(source=source, resolution=0.1, alarm_above=30, hysteresis=0)}
    return limits_bundle(Site(period_seconds=600, channels=channels, lorawan=lorawan))


class Rig:
    def __init__(self, lorawan, **settings):
        own = VirtualBroker(VirtualClock())
        self.broker = VirtualBroker(own.clock) if lorawan.broker else own
        other = self.broker if lorawan.broker else None
        self.head = VirtualHead(bundle(lorawan, **settings), broker=own, other_broker=other)
        self.fake = FakeNetworkServer(lorawan)

    def uplink(self, reading=None, age=0, dev_eui=EUI, **fields):
        fields = fields if reading is None else {"air": {"t": reading}}
        return self.fake.uplink(dev_eui, 2, b"x", 9, self.head.clock.time() - age, fields)[:2]

    def send(self, uplink):
        self.broker.publish(*uplink)
        self.head.serve()

    def decide(self, uplink):
        self.send(uplink)
        return self.head.tick()[0]

    def problems(self):
        self.head.tick()
        return " ".join(self.head.published(topics.status("main"))[-1]["broker_problems"])


def push(head, new, cluster="main"):
    content = new.content()
    fields = {"digest": hashlib.sha256(content).hexdigest(), "size": len(content), "offset": 0}
    return head.attempt("push", cluster, part=b64encode(content).decode(), force=True, **fields)["error"]


def test_a_decoded_field_is_a_reading_with_its_correction(lorawan):
    rig = Rig(lorawan, scale=2, offset=1)
    assert [rig.decide(rig.uplink(reading)) for reading in (14, 15, 0)] == ["clear", "alarm", "clear"]
    assert rig.decide(rig.uplink(99, dev_eui="f" * 16)) == "clear"
    assert rig.problems() == ""


def test_an_hourly_sensor_may_lose_two_packets_but_nothing_else_renews_its_reading(lorawan):
    rig = Rig(lorawan)
    older, newer = rig.uplink(20), rig.uplink(21)
    assert [rig.decide(newer), *rig.head.tick(17)] == ["clear"] * 18
    for uplink in (newer, older, rig.uplink(battery=3), rig.uplink(), rig.uplink(20, age=400)):
        rig.send(uplink)
    assert rig.head.tick(4)[-1] == "unknown"
    assert "set the clocks" in rig.problems()
    assert rig.decide(rig.uplink(20)) == "clear"


def test_a_late_uplink_raises_an_alarm_once(chirpstack):
    rig = Rig(chirpstack)
    late = rig.uplink(40)
    uplinks = [rig.uplink(20), late, rig.uplink(20, age=-1200), late]
    assert list(map(rig.decide, uplinks)) == ["clear", "alarm", "clear", "clear"]


@pytest.mark.parametrize(("reading", "decision"), [(20, "unknown"), (40, "alarm")])
def test_a_retained_uplink_can_only_alarm(chirpstack, reading, decision):
    broker = VirtualBroker(VirtualClock())
    heard = FakeNetworkServer(chirpstack).uplink(
        EUI, 2, b"x", 9, broker.clock.time(), {"air": {"t": reading}}
    )
    broker.publish(*heard[:2], retain=True)
    assert VirtualHead(bundle(chirpstack), broker=broker).tick() == [decision]


def test_a_device_that_counts_from_zero_again_is_heard(chirpstack):
    rig = Rig(chirpstack)
    assert [rig.decide(rig.uplink(40)) for _ in range(3)] == ["alarm"] * 3
    rig.fake = FakeNetworkServer(chirpstack)
    assert rig.decide(rig.uplink(20)) == "clear"


def test_the_status_says_why_a_sensor_gives_no_readings(chirpstack, caplog):
    rig = Rig(chirpstack)
    rig.send((rig.uplink()[0], b"\n$\x12"))
    assert "Protobuf" in rig.problems()
    rig.send(rig.uplink())
    assert "codec" in rig.problems()
    for _ in range(3):
        rig.send(rig.uplink(air_t=1))
    assert "has had the field 'air.t', for 't'. Did you mean 'air_t'?" in rig.problems()
    rig.send(rig.uplink(20))
    assert rig.problems() == ""
    assert all(words in caplog.text for words in ("Protobuf", "codec", "Did you mean"))


def test_the_loss_of_the_servers_broker_ends_a_clear_at_once(lorawan):
    rig = Rig(replace(lorawan, broker=ELSEWHERE))
    rig.head.serve()
    assert rig.decide(rig.uplink(20)) == "clear"
    rig.broker.stop()
    rig.head.serve()
    assert rig.head.decisions()[-1]["decision"] == "unknown"
    assert "LoRaWAN nodes and sensors are unknown" in rig.problems()
    rig.broker.start(persistent=False)
    assert rig.head.tick() == ["unknown"]
    assert rig.decide(rig.uplink(20)) == "clear"
    assert rig.problems() == ""


def test_each_broker_is_believed_only_about_its_own_topics(chirpstack):
    rig = Rig(replace(chirpstack, broker=ELSEWHERE))
    rig.head.serve()
    rig.head.send(*rig.uplink(40))
    rig.broker.links["guest"].filters.append("#")
    assert rig.decide((topics.reading("main", "t"), b"40")) == "unknown"


def test_an_alarm_that_waited_in_a_stall_is_raised_but_gives_no_clear(chirpstack):
    for reading, decision in ((20, "unknown"), (40, "alarm")):
        rig = Rig(chirpstack)
        rig.head.clock.sleep(3000)
        rig.broker.publish(*rig.uplink(reading))
        assert rig.head.tick() == [decision]


def test_a_push_can_add_the_first_sensor_but_not_a_broker_or_a_second_owner(chirpstack):
    plain = limits_bundle(Site(period_seconds=600, channels={"t": Channel(resolution=0.1, alarm_above=30)}))
    head = VirtualHead(plain, clusters=("main", "other"))
    assert "restart the head" in push(head, bundle(replace(chirpstack, broker=ELSEWHERE)))
    assert push(head, bundle(chirpstack)) is None
    assert "main and other would both have" in push(head, bundle(chirpstack), "other")
    head.tick(8)
    head.send(
        *FakeNetworkServer(chirpstack).uplink(EUI, 2, b"x", 9, head.clock.time(), {"air": {"t": 40}})[:2]
    )
    assert head.tick() == ["alarm"]


def test_a_head_refuses_to_start_with_a_shared_device_or_two_brokers(chirpstack):
    with pytest.raises(MotefuseError, match="a and b would both have"):
        run_head(bundle(chirpstack), ELSEWHERE, ["a", "b"])
    one, two = (bundle(replace(chirpstack, broker=f"mqtt://127.0.0.1:{port}")) for port in (1, 2))
    with pytest.raises(MotefuseError, match="different brokers"):
        run_head(one, ELSEWHERE, ["a", "b"], own_bundles={"b": two})


def test_a_sensor_needs_the_network_and_its_own_eui(chirpstack):
    channels = {"t": Channel(source=LorawanSensor(EUI, "t")), "u": Channel(node="n")}
    with pytest.raises(ValueError, match=r"needs a \[lorawan\] table"):
        Site(channels=channels)
    with pytest.raises(ValueError, match="dev_eui of node 'n'"):
        Site(channels=channels, lorawan=chirpstack, nodes={"n": Node(lorawan=Modem(dev_eui=EUI, tx=0, rx=1))})
