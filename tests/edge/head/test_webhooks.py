"""Delivery and queueing, against receivers on loopback."""

import json
import socket
import ssl
import threading
import time
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from email.utils import formatdate

import msgspec
import pytest
import trustme

from edge.head.receivers import json_server, serving
from hand_network import hand_network
from motefuse.files.sqlite import Database
from motefuse.head.notify import webhooks
from motefuse.head.notify.config import Notice, Summary, Webhook
from motefuse.head.notify.delivery import DeliveryError, deliver
from motefuse.head.notify.webhooks import WebhookQueue
from motefuse.head.notify.wording import summary
from motefuse.head.storage.state_db import StateDb
from simulation.head import VirtualHead
from subscriber import wait_until


def notice(cluster="main", kind="alarm", **fields):
    return msgspec.json.encode(Notice(kind, cluster, "pi", datetime.now(UTC), "An alarm.", **fields))


@contextmanager
def receiver(answer, tls=None):
    """`answer` gives the status, headers and body for a notice. Yields the webhook and what it took."""
    taken = []

    def take(posted, headers):
        posted["priority"] = headers["Priority"]
        if (reply := answer(posted))[0] == 200:
            taken.append(posted)
        return reply

    with serving(json_server(take, tls)) as port:
        url = f"{'https' if tls else 'http'}://127.0.0.1:{port}/T0K3N-xyzzy?key=s%65same"
        yield Webhook(url=url, headers={"Authorization": "Bearer hunter2", "Priority": "urgent"}), taken


def failure(webhook, seconds=15):
    with pytest.raises(DeliveryError) as caught:
        deliver(webhook, notice(), seconds)
    return caught.value


@pytest.mark.parametrize(
    ("scheme", "opening"),
    [
        ("http", b"HTTP/1.1 200 OK\r\nX: "),
        ("http", b"HTTP/1.1 400 No\r\n\r\n"),
        ("https", b"\x16\x03\x03\x3f\xff"),
    ],
    ids=["headers", "body", "handshake"],
)
def test_a_trickling_answer_ends_at_the_deadline_and_leaves_nothing_behind(scheme, opening):
    def trickle():
        with server.accept()[0] as connection, suppress(OSError):
            connection.sendall(opening)
            while True:
                connection.sendall(b"x")
                time.sleep(0.05)

    before = set(threading.enumerate())
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=trickle, daemon=True).start()
        assert failure(Webhook(url=f"{scheme}://127.0.0.1:{server.getsockname()[1]}/"), 1).connected
        wait_until(lambda: set(threading.enumerate()) <= before)  # the server's ends once the socket is shut


def test_a_notice_goes_over_tls_only_to_a_trusted_webhook(monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with receiver(lambda _: (200, {}, b""), context) as (webhook, taken):
        assert "CERTIFICATE_VERIFY_FAILED" in str(failure(webhook))
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        deliver(webhook, notice())
    assert len(taken) == 1


def test_a_stuck_name_lookup_ends_at_the_deadline_and_is_not_doubled(monkeypatch):
    lookups, released = [], threading.Event()

    def look_up(*arguments):
        lookups.append(arguments)
        released.wait()
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    webhook = Webhook(url="http://localhost:1/stuck")
    assert "did not answer" in str(failure(webhook, 0.2))
    wait_until(lambda: lookups)
    assert "still looking" in str(failure(webhook, 0.2)) and len(lookups) == 1
    released.set()


@pytest.mark.parametrize(
    ("status", "header", "seconds"),
    [
        (429, "8", 8),
        (503, "86400", 900),
        (429, formatdate(1 << 33, usegmt=True), 900),
        (429, formatdate(0, usegmt=True), 0),
        (429, "soon", 0),
        (500, "8", 0),
    ],
)
def test_retry_after_is_read_as_seconds_or_a_date_up_to_the_cap(status, header, seconds):
    with receiver(lambda _: (status, {"Retry-After": header}, b"")) as (webhook, _):
        assert failure(webhook).retry_after_seconds == seconds


def test_a_refusal_shows_its_reason_on_one_line_with_no_secret():
    body = b"no text\r\n\x1bfor \\/T0K3N-xyzzy sesame hunter2 " + b"z" * 9000
    with receiver(lambda _: (400, {}, body)) as (webhook, _):
        assert str(failure(webhook)).endswith("status 400 (no text for \\/***-*** *** ***).")


@pytest.mark.parametrize("status", [400, 403, 500])
def test_a_notice_that_is_always_refused_blocks_no_other_and_is_not_lost(status, monkeypatch):
    monkeypatch.setattr(webhooks, "_FIRST_PAUSE_SECONDS", 0.01)
    with (
        receiver(lambda posted: (status if posted["cluster"] == "bad" else 200, {}, b"")) as (webhook, taken),
        closing(StateDb(None)) as state,
        closing(WebhookQueue(webhook, state)) as queue,
    ):
        for cluster in ("bad", "good"):
            queue.send(notice(cluster))
        wait_until(lambda: taken)
        assert taken[0]["cluster"] == "good"
        if status == 400:
            assert wait_until(lambda: taken[1:])[0]["clusters"] == ["bad"]
        else:
            wait_until(lambda: len(queue.refused) == 1)


def test_many_alarms_at_once_share_one_commit_and_each_is_queued_or_summarised(monkeypatch, tmp_path):
    names, queues, commits = [f"c{number}" for number in range(100)], [None], []
    head = VirtualHead(hand_network({"ph": "tank"}), tmp_path, names, webhooks=queues)
    monkeypatch.setattr(webhooks, "MOST_WAITING", 20)
    write = Database.write

    def counted(database, *statements):
        commits.append({statement.split()[2] for statement, rows in statements if rows})
        return write(database, *statements)

    with receiver(lambda _: (429, {"Retry-After": "900"}, b"")) as (webhook, _):
        queues[0] = WebhookQueue(webhook, head.state)
        for cluster in head.parts.clusters:
            cluster.take_reading("ph", 20)
        monkeypatch.setattr(Database, "write", counted)
        head.tick(2)
        wait_until(lambda: queues[0].failures)
        queues[0].close()
        with closing(WebhookQueue(webhook, head.state)) as reopened:
            stored = [json.loads(one) for one in reopened.waiting.values()]
    head.close()
    assert sum("notices" in tables for tables in commits) == 1 and len(commits) < 10
    assert len(stored) <= 20
    assert sorted(name for one in stored for name in one.get("clusters", [one["cluster"]])) == sorted(names)
    assert sum(one.get("counts", {"alarm": 1})["alarm"] for one in stored) == len(names)


def test_a_quiet_notice_has_no_priority_and_one_that_was_held_up_says_so():
    with receiver(lambda _: (200, {}, b"")) as (webhook, taken):
        for kind in ("alarm", "warning", "clear"):
            deliver(webhook, notice(kind=kind))
        deliver(webhook, notice(written=datetime.now(UTC) - timedelta(hours=3)))
    assert [one["priority"] for one in taken] == ["urgent", None, None, "urgent"]
    assert taken[-1]["text"] == "An alarm. This notice was written 3 h ago."


def test_an_all_clear_that_the_summary_of_a_later_alarm_overtook_is_dropped(monkeypatch):
    def answer(posted):
        return {"clear": 200 if taken else 500, "alarm": 400, "summary": 200}[posted["kind"]], {}, b""

    monkeypatch.setattr(webhooks, "_FIRST_PAUSE_SECONDS", 0.01)
    with (
        receiver(answer) as (webhook, taken),
        closing(StateDb(None)) as state,
        closing(WebhookQueue(webhook, state)) as queue,
    ):
        for kind in ("clear", "alarm"):
            queue.send(notice(kind=kind))
        wait_until(lambda: not queue.waiting and not queue.refused)
    assert [one["counts"] for one in taken] == [{"alarm": 1}]


def test_the_summary_of_a_notice_with_no_cluster_names_none():
    short = summary([msgspec.json.decode(notice("", "warning"), type=Summary)])
    assert short.clusters == [] and "1 of kind warning. See" in short.text


def test_an_all_clear_that_a_later_alarm_overtook_is_dropped(monkeypatch):
    monkeypatch.setattr(webhooks, "_FIRST_PAUSE_SECONDS", 0.01)
    with (
        receiver(lambda posted: (200 if taken or posted["kind"] == "alarm" else 500, {}, b"")) as (
            webhook,
            taken,
        ),
        closing(StateDb(None)) as state,
        closing(WebhookQueue(webhook, state)) as queue,
    ):
        for kind in ("clear", "alarm"):
            queue.send(notice(kind=kind))
        wait_until(lambda: not queue.waiting and not queue.refused)
    assert [one["kind"] for one in taken] == ["alarm"]


def test_closing_the_state_waits_for_a_write_of_another_thread(tmp_path):
    def rows():
        yield (1,)
        is_writing.set()
        closer.join(0.1)
        yield (2,)

    is_writing, opening = threading.Event(), (tmp_path / "db", "CREATE TABLE t (a);", 1, lambda _: None)
    database = Database(*opening)
    closer = threading.Thread(target=lambda: is_writing.wait() and database.close())
    closer.start()
    assert database.write(("INSERT INTO t VALUES (?)", rows()))
    closer.join()
    with closing(Database(*opening)) as reopened:
        assert reopened.read("SELECT a FROM t") == [(1,), (2,)]


def test_webhooks_that_differ_only_in_headers_keep_their_own_notices(tmp_path):
    with receiver(lambda posted: (200 if posted["priority"] == "urgent" else 503, {}, b"")) as (first, taken):
        second = Webhook(url=first.url, headers={"Priority": "low"})
        with closing(StateDb(tmp_path)) as state:
            with closing(WebhookQueue(second, state, [first])) as busy:
                busy.send(notice())
            with closing(WebhookQueue(first, state)) as willing:
                willing.send(notice())
                wait_until(lambda: not willing.waiting)
        with closing(StateDb(tmp_path)) as state, closing(WebhookQueue(second, state, [first])) as reopened:
            assert (len(taken), len(reopened.waiting)) == (1, 1)
