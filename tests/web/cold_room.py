"""A cold room for the page to show: mosquitto with an access list, a head, two nodes and `motefuse web`."""

import os
import signal
import sys
from contextlib import ExitStack, contextmanager
from unittest import mock

from boards import Board
from command import attempt, motefuse
from motefuse.limits_bundle import limits_bundle
from motefuse.site.schema import load_site
from motefuse_deploy.local.mosquitto import HOST, loopback_broker
from motefuse_deploy.local.processes import running
from motefuse_deploy.provisioning.users import password_line, permissions
from ports import reserved_port
from subscriber import Subscriber, wait_until

CLUSTER, PASSWORD = "cold-room", "right"
MARKUP = "<img src=x onerror=alert(1)>"
COLD, WARM = 3.9, 9.5
SITE = f"""
period_seconds = 0.1
heartbeat_ticks = 6000
grace_ticks = 100

[nodes.room]
battery = {{ driver = "adc", pin = 34 }}
low_battery_volts = 2.5

[channels.temperature]
node = "room"
unit = "°C"
resolution = 0.1
alarm_above = 8
sensor = {{ driver = "file", path = "own.py" }}

[channels."{MARKUP}"]
node = "porch"
unit = "<b>"
resolution = 1
alarm_above = 90
sensor = {{ driver = "file", path = "own.py" }}

[outputs.horn]
node = "room"
kind = "siren"
pin = 4
"""
SENSOR = """
def read():
    with open("ph") as file:
        return float(file.read())
"""


@contextmanager
def command(log, *arguments):
    with running(arguments[0], [sys.executable, "-m", "motefuse_deploy", *map(str, arguments)], log) as child:
        yield child.process


def wait_for_server(process):
    assert process.stdout.readline().startswith(b"The page is at")


class ColdRoom:
    """Its parts are `broker`, `head`, `web`, `room` and `porch`. Each can be stopped and started again."""

    def __init__(self, folder):
        self.folder, self._port, self._web_port = folder, reserved_port(), reserved_port()
        self._broker_url, self.url = f"mqtt://{HOST}:{self._port}", f"http://{HOST}:{self._web_port}/"
        self._flags = ("--broker", self._broker_url, "--cluster", CLUSTER)
        self._site = folder / "site.toml"
        self._site.write_text(SITE, "utf-8")
        (folder / "own.py").write_text(SENSOR)
        self._write_access_list()
        self._stacks, self._running = {}, {}
        self.boards = {node: self._flash(node) for node in ("room", "porch")}
        self.battery_volts = 3.0
        self.set_usual_readings()

    def set_usual_readings(self):
        self.boards["room"].set_reading(COLD)
        self.boards["porch"].set_reading(55)

    def start(self, *parts):
        for part in parts:
            self._stacks[part] = ExitStack()
            self._running[part] = self._stacks[part].enter_context(self._part(part))
        if "web" in parts:
            wait_for_server(self._running["web"])
        if "head" in parts:
            wait_until(lambda: "is connected" in (self.folder / "head.log").read_text())

    def kill(self, *parts):
        """With no parts, all of them."""
        for part in parts or list(self._stacks):
            self._stacks.pop(part).close()

    @contextmanager
    def killed(self, part):
        self.kill(part)
        try:
            yield
        finally:
            self.start(part)

    @contextmanager
    def frozen(self, part):
        """Its connections stay open, and nothing comes over them."""
        os.kill(self._running[part].pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(self._running[part].pid, signal.SIGCONT)

    def operate(self, *arguments):
        return attempt(*arguments, *self._flags)

    def listening(self, leaf):
        return Subscriber(self._running["broker"], f"motefuse/{CLUSTER}/{leaf}")

    def push_finer_resolution(self):
        """Returns the new bundle's id, without waiting for the switch."""
        (self.folder / "finer.toml").write_text(SITE.replace("resolution = 1", "resolution = 0.5"), "utf-8")
        bundle = limits_bundle(load_site(self.folder / "finer.toml"))
        bundle.save(self.folder / "finer.mfb")
        assert "checked and saved" in self.operate("push", self.folder / "finer.mfb", "--wait", "0.1s").err
        return bundle.id

    def _part(self, part):
        log = self.folder / f"{part}.log"
        if part == "broker":
            return loopback_broker(
                self._port, f"password_file {self.folder}/users\nacl_file {self.folder}/acl"
            )
        if part == "head":
            state = ("--name", "pi", "--state-dir", self.folder / "state")
            return command(log, "run", "--site", self._site, *state, *self._flags)
        if part == "web":
            return command(log, "web", "--login", "--port", self._web_port, "--broker", self._broker_url)
        return self.boards[part].running(f"import machine\nmachine.volts[34] = {self.battery_volts}")

    def _write_access_list(self):
        """The page's users have what `provision` gives them. The other parts need no login."""
        allowed, users = permissions(load_site(self._site), [CLUSTER]), ("operator", "reader")
        lines = ["topic readwrite #"]
        for user in users:
            lines += [f"user {user}", *(f"topic {line}" for line in allowed[user])]
        (self.folder / "acl").write_text("\n".join(lines) + "\n")
        (self.folder / "users").write_text("".join(password_line(user, PASSWORD) for user in users))

    def _flash(self, node):
        output = self.folder / node
        with mock.patch.dict(os.environ, MOTEFUSE_WIFI_PASSWORD="wifi secret"):
            motefuse("flash", node, "--site", self._site, "--wifi", "home", "--output", output, *self._flags)
        return Board(output, self._port)
