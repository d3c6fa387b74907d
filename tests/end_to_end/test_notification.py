"""Webhooks, against a receiver on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from command import motefuse, refusal
from guide import Guide
from hand_network import hand_network
from motefuse_deploy.local.mosquitto import HOST
from ports import reserved_port
from subscriber import wait_until

NETWORK = hand_network({"ph": "tank"}, period_seconds=0.02, heartbeat_ticks=1_000_000)


@contextmanager
def receiver(port, answer=lambda: 200):
    taken = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if (status := answer()) == 200:
                taken.append((self.path, self.headers, body))
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def do_GET(self):
            self.do_POST()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((HOST, port), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield taken
        finally:
            server.shutdown()


def notices(taken, **wanted):
    return [notice for _, _, body in taken if body and (notice := json.loads(body)).items() >= wanted.items()]


@pytest.fixture
def settings(tmp_path):
    port = reserved_port()

    def write(text=""):
        (tmp_path / "notify.toml").write_text(f'{text}\n[[webhooks]]\nurl = "http://{HOST}:{port}/secret"')
        return "--notify", tmp_path / "notify.toml"

    return port, write


def test_a_receiver_that_is_down_then_slow_then_up_gets_every_alarm_and_delays_none(
    settings, broker, head, subscribe
):
    port, write = settings

    def raise_alarms():
        client = subscribe(broker, "motefuse/main/decision")
        for reading, decision in (("20", "alarm"), ("7", "clear")) * 2:
            client.publish("motefuse/main/reading/ph", reading)
            client.next_decision(decision)

    first = head(broker, NETWORK, *write())
    raise_alarms()
    first.process.kill()
    first.process.wait()
    second, asked, released, statuses = (
        head(broker, NETWORK, *write()),
        threading.Event(),
        threading.Event(),
        iter([503, 302]),
    )

    def answer():
        asked.set()
        released.wait()
        return next(statuses, 200)

    with receiver(port, answer) as taken:
        wait_until(asked.is_set)
        raise_alarms()
        assert not taken
        released.set()
        raise_alarms()
        wait_until(lambda: notices(taken, alarm=6))
    assert [notice["alarm"] for notice in notices(taken, kind="alarm", repeat=False)] == [1, 2, 3, 4, 5, 6]
    assert {path for path, _, _ in taken} == {"/secret"} and notices(taken)[0]["text"].startswith(
        "Alarm in main: ph. Readings: ph = 20, "
    )
    assert "Cannot notify" in first.log.read_text()
    assert "secret" not in first.log.read_text() + second.log.read_text()


def test_notices_repeat_until_acknowledged_and_pings_show_a_live_head(settings, broker, head, subscribe):
    (port, write), client = settings, subscribe(broker, "motefuse/main/decision")
    timing = (
        f'repeat_seconds = 1\nunknown_seconds = 1\nping_seconds = 1\nping_url = "http://{HOST}:{port}/ping"'
    )
    with receiver(port) as taken:

        def wait_for_pings(count):
            start = len(taken)
            wait_until(lambda: sum(path == "/ping" for path, _, _ in taken[start:]) >= count)

        head(broker, NETWORK, *write(timing))
        for kind, reading in (("unknown", "nan"), ("alarm", "20")):
            client.publish("motefuse/main/reading/ph", reading)
            assert wait_until(lambda kind=kind: notices(taken, kind=kind, repeat=True))[0]["channels"] == [
                "ph"
            ]
            motefuse("acknowledge", "--broker", broker.url)
            wait_for_pings(1)
            before = len(notices(taken))
            wait_for_pings(3)
            assert len(notices(taken)) == before


def test_the_ntfy_example_can_be_tested_from_the_command_line(tmp_path):
    port, path = reserved_port(), tmp_path / "notify.toml"
    example = Guide("operating.md").blocks("toml")[0]
    path.write_text(
        example.replace("https://ntfy.sh", f"http://{HOST}:{port}").replace(
            "https://monitor.example", f"http://{HOST}:{port}"
        )
    )
    assert "Connection refused" in refusal("notify", path)
    with receiver(port) as taken:
        motefuse("notify", path)
    (topic, headers, body), (ping, _, _) = taken
    assert (topic, headers["Priority"], body, ping) == (
        "/your-secret-topic",
        "urgent",
        b"This is a test from motefuse.",
        "/ping/token",
    )


@pytest.mark.parametrize(
    "table",
    ['url = "file:///secret"', 'url = "http://127.0.0.1:1/secret"\nheaders = { a = "secret\\nb: c" }'],
)
def test_a_wrong_webhook_is_refused_without_quoting_it(table, tmp_path):
    (tmp_path / "notify.toml").write_text(f"[[webhooks]]\n{table}")
    message = refusal("notify", tmp_path / "notify.toml")
    assert "webhooks[0]" in message and "secret" not in message


def test_an_acknowledged_alarm_hides_neither_the_next_nor_dead_sensors(settings, broker, head, subscribe):
    (port, write), client = settings, subscribe(broker, "motefuse/main/status")
    network = hand_network({"ph": "tank", "smoke": "roof"}, period_seconds=0.02, heartbeat_ticks=1_000_000)
    with receiver(port) as taken:
        head(broker, network, *write("unknown_seconds = 1"))
        client.publish("motefuse/main/reading/ph", "60")
        client.next_json(lambda status: "ph" not in status["missing"])
        motefuse("acknowledge", "--broker", broker.url)
        client.publish("motefuse/main/reading/ph", "nan")
        wait_until(lambda: notices(taken, kind="unknown"))
        client.publish("motefuse/main/reading/smoke", "60")
        wait_until(lambda: notices(taken, kind="alarm", channels=["smoke", "ph"]))
