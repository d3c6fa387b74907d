"""docs/lorawan.md as it is printed, with mosquitto and the real firmware, and a fake modem and server."""

import queue
import threading
import time
import tomllib
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
from paho.mqtt import client as mqtt

from boards import SerialBoard
from guide import Guide
from guides.terminal import ADDRESS, terminal
from modem.bench import KEY
from motefuse.limits_bundle import limits_bundle
from motefuse.site.schema import load_site
from motefuse_deploy.rehearsal.fake_modem import FakeModem
from motefuse_deploy.rehearsal.fake_network_server import FakeNetworkServer
from subscriber import wait_until

CALM, EVENT, HOT = 21.5, 26, 33
LOGIN = "secure/secrets/lorawan.toml"
CHIRPSTACK_COMMANDS = "$share/chirpstack/application/+/device/+/command/+"


class Air:
    """All that lies between the board's UART and the broker, in real time."""

    def __init__(self, site, folder):
        self.server, self.eui = FakeNetworkServer(site.lorawan), site.modems()["river"].eui
        self.modem = FakeModem(self, self._join, self._uplink)
        self._factor, self._folder = site.lorawan.spreading_factor_of(None), folder
        self._client, self._commands = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2), queue.SimpleQueue()

    def ticks_ms(self):
        return int(1000 * time.monotonic())

    def ticks_diff(self, later, earlier):
        return later - earlier

    @contextmanager
    def connected(self, user):
        client, commands, stop = self._client, self._commands, threading.Event()
        client.on_message = lambda client, _, message: commands.put(message)
        client.username_pw_set(user, tomllib.loads(Path(LOGIN).read_text())["password"])
        client.tls_set("secure/ca.pem")
        client.connect(ADDRESS, 8883)
        client.subscribe(CHIRPSTACK_COMMANDS)
        client.loop_start()
        wire = threading.Thread(target=self._relay, args=[stop])
        wire.start()
        try:
            yield self
        finally:
            stop.set()
            wire.join()
            client.disconnect()
            client.loop_stop()
            del self._client  # paho closes its sockets only when it is freed

    def _relay(self, stop):
        (self._folder / "hardware.tx").touch()
        with (self._folder / "hardware.tx").open("rb") as tx, (self._folder / "hardware.rx").open("ab") as rx:
            while not stop.wait(0.01):
                while not self._commands.empty():
                    command = self._commands.get()
                    self.server.take_command(command.topic, command.payload)
                self.modem.write(tx.read())
                rx.write(self.modem.read(1000) or b"")
                rx.flush()

    def _join(self, dev_eui, join_eui, app_key):
        self.server.join(dev_eui)
        return (dev_eui, join_eui, app_key) == (self.eui, "0" * 16, KEY)

    def _uplink(self, port, payload, data_rate, airtime_ms):
        heard = self.server.uplink(self.eui, port, payload, self._factor, time.time())
        self._client.publish(heard.topic, heard.message)
        if heard.downlink:
            self.modem.downlink(*heard.downlink)


def write_log():
    random, start = np.random.default_rng(0), datetime(2026, 1, 5, tzinfo=UTC)
    rows = ["time,temperature,event"]
    for tick in range(3000):
        is_event = tick % 500 >= 460
        celsius = random.normal(EVENT if is_event else CALM, 0.1)
        rows.append(f"{(start + timedelta(seconds=tick)).isoformat()},{celsius:.2f},{is_event:d}")
    Path("log.csv").write_text("\n".join(rows) + "\n")


def site_of(text, folder):
    (folder / "site.toml").write_text(text)
    return load_site(folder / "site.toml")


def test_the_other_tables_fit_the_site_file(tmp_path):
    first, _, things_stack, sensor = Guide("lorawan.md").blocks("toml")
    site = site_of(things_stack + first[first.index("[nodes.") :] + sensor, tmp_path)
    assert (site.lorawan.address(None).user, len(site.dev_euis())) == ("river@ttn", 2)


def test_the_times_to_notice_a_dead_node_are_the_heads(tmp_path):
    guide = Guide("lorawan.md")
    rows = [line.split("|")[1:4] for line in guide.text.splitlines() if line.startswith("| 0")]
    assert len(rows) == 4
    for loss, heartbeats, minutes in rows:
        text = guide.blocks("toml")[0].replace("[lorawan]", f"[lorawan]\nloss = {loss.split(',')[0]}")
        site = limits_bundle(site_of(text, tmp_path)).network.site
        assert site.lorawan.heartbeats_to_miss == int(heartbeats)
        assert f"{site.node_timeout_ticks('river')} minutes" == minutes.strip()


def test_the_guide_leads_from_a_bare_modem_to_an_alarm_and_to_a_trained_bundle(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    guide = Guide("lorawan.md")
    text, chirpstack = guide.blocks("toml")[:2]
    # A short period needs a region with no duty cycle, and more airtime than fair use allows.
    quick = '"US915"\nairtime_seconds_a_day = 3000'
    site = site_of(text.replace("= 60", "= 1").replace('"EU868"', quick), tmp_path)
    write_log()
    with ExitStack() as stack:
        board = stack.enter_context(SerialBoard(tmp_path / "board"))

        def type_next(command):
            return stack.enter_context(terminal(guide.next(command), board))

        def warm_to(celsius):
            (board.folder / "draft").write_text(str(celsius))
            (board.folder / "draft").replace(board.folder / "hardware.celsius")

        def flash():
            command = type_next("flash")
            command.wait_for("AppKey for node river")
            command.type_password(KEY.upper())
            shown = command.finish()
            assert "has joined the LoRaWAN network" in shown and KEY not in shown.lower()

        warm_to(CALM)
        assert LOGIN in type_next("provision").finish() and LOGIN in guide.text
        run = type_next("run")
        run.wait_for("is connected")
        user = tomllib.loads(chirpstack)["integration"]["mqtt"]["username"]
        air = stack.enter_context(Air(site, board.folder).connected(user))
        flash()
        watch, doctor, train = type_next("watch"), type_next("doctor"), type_next("train")
        watch.wait_for("clear  ", "hard limits only")
        assert "Node river is healthy" in doctor.finish()
        warm_to(HOT)
        watch.wait_for("alarm  ", "because of temperature")

        train.finish()
        pushed = type_next("push").finish()
        assert "node river is on LoRaWAN, and its rules take" in pushed
        bundle = pushed.split("will switch to bundle ")[1].split()[0]
        wait_until((board.folder / "pieces").exists)
        flash()
        watch.wait_for("alarm  ", f"bundle {bundle}, head")

        run.process.terminate()
        assert "WARNING" not in (log := run.finish()) and "ERROR" not in log
        assert (air.modem.violations, air.server.refused) == ({}, [])
    assert not guide.unrun
