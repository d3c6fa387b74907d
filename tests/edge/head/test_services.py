"""Apprise's real requests to each service, taken by servers on loopback."""

import email
import email.policy
import socket
import socketserver
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime
from types import SimpleNamespace
from urllib.parse import urlsplit

import msgspec
import pytest
from requests.adapters import HTTPAdapter

from command import motefuse, refusal
from edge.head.receivers import json_server, serving
from motefuse.errors import MotefuseError
from motefuse.head.notify import apprise_process, services, webhooks
from motefuse.head.notify.config import Notice, Service, load_notifications
from motefuse.head.notify.delivery import DeliveryError, deliver
from motefuse.head.storage.state_db import StateDb
from subscriber import wait_until

DISCORD = "https://discord.com/api/webhooks/123456/s3cretT0ken"
SLACK = "https://hooks.slack.com/services/T0AAA/B0BBB/s3cretT0ken"
TELEGRAM = "tgram://123456:s3cretT0ken/-100777"
TEAMS = (
    "https://default1.2a.environment.api.powerplatform.com:443/powerautomate/automations/direct/workflows/"
    "abc123/triggers/manual/paths/invoke?api-version=1&sp=%2Ftriggers%2Fmanual%2Frun&sv=1.0&sig=s3cretT0ken"
)
NAMES = "@everyone <!channel> <at>boss</at> *a_b* [x](https://x.example)"


def notice(kind="alarm"):
    return msgspec.json.encode(Notice(kind, "main", "pi", datetime.now(UTC), f"Alarm: {NAMES} at 3 °C"))


@pytest.fixture
def chat(monkeypatch):
    """Apprise runs in this process, where each of its requests is turned to a server on loopback."""
    seen = SimpleNamespace(urls=[], bodies=[], answers=[])

    def take(posted, headers):
        seen.bodies.append(posted)
        return seen.answers.pop(0) if seen.answers else (200, {}, b"ok")

    send = HTTPAdapter.send

    def send_to_loopback(adapter, request, **settings):
        seen.urls.append(request.url)
        request.url = f"http://127.0.0.1:{port}/"
        return send(adapter, request, **settings | {"proxies": {}})

    monkeypatch.setattr(HTTPAdapter, "send", send_to_loopback)
    for module in ("services", "config"):
        monkeypatch.setattr(
            f"motefuse.head.notify.{module}.run_job", lambda job, *_: apprise_process.carry_out(job)
        )
    with serving(json_server(take)) as port:
        yield seen


def shown(text):
    return text.replace("\u200b", "")


@pytest.mark.parametrize("url", [DISCORD, DISCORD.replace("discord.com/api", "ptb.discord.com/api/v10")])
def test_discord_gets_escaped_markdown_with_no_mention(url, chat):
    deliver(Service(url), notice())
    content = chat.bodies[0]["content"]
    assert chat.urls == [DISCORD] and "@everyone" not in content and r"\*a\_b\* \[x\]" in content
    assert shown(content).replace("\\", "") == f"motefuse: alarm\r\nAlarm: {NAMES} at 3 °C"


def test_slack_gets_text_with_no_mention(chat):
    deliver(Service(SLACK), notice())
    (attachment,) = chat.bodies[0]["attachments"]
    assert chat.urls == [SLACK] and not chat.bodies[0]["mrkdwn"] and "@everyone" not in attachment["text"]
    assert "&lt;!channel&gt; &lt;at&gt;boss&lt;/at&gt; *a_b*" in shown(attachment["text"])


def test_telegram_gets_escaped_html_and_no_sound_for_a_warning(chat):
    for kind in ("alarm", "warning"):
        deliver(Service(TELEGRAM), notice(kind))
    assert chat.urls[0] == "https://api.telegram.org/bot123456:s3cretT0ken/sendMessage"
    assert [(one["chat_id"], one["disable_notification"]) for one in chat.bodies] == [
        (-100777, False),
        (-100777, True),
    ]
    assert chat.bodies[0]["parse_mode"] == "HTML" and "&lt;at&gt;boss" in shown(chat.bodies[0]["text"])


def test_teams_gets_an_adaptive_card_with_no_mention(chat):
    deliver(Service(TEAMS), notice())
    sent, pasted = urlsplit(chat.urls[0]), urlsplit(TEAMS)
    assert (sent.hostname, sent.path, sent.query) == (pasted.hostname, pasted.path, pasted.query)
    card = chat.bodies[0]["attachments"][0]["content"]
    assert card["type"] == "AdaptiveCard" and "entities" not in card["msteams"]
    assert r"\*a\_b\* \[x\]" in card["body"][-1]["text"]


def test_only_an_alarm_has_the_mention_that_the_url_asks_for(chat):
    for kind in ("alarm", "warning", "clear"):
        deliver(Service("discord://123456/s3cretT0ken?ping=@here"), notice(kind))
    assert ["@here" in one["content"] for one in chat.bodies] == [True, False, False]


@pytest.mark.parametrize("url", [DISCORD, SLACK, TELEGRAM, TEAMS])
def test_a_refusal_keeps_its_status_and_wait_and_shows_no_secret(url, chat):
    chat.answers += [(429, {"Retry-After": "8"}, b"slow down, s3cretT0ken"), (307, {"Location": "/b"}, b"")]
    with pytest.raises(DeliveryError, match=r"status 429 \(slow down, \*\*\*\)") as caught:
        deliver(Service(url), notice())
    assert caught.value.retry_after_seconds == 8 and "123456" not in str(caught.value)
    with pytest.raises(DeliveryError, match="status 307"):
        deliver(Service(url), notice())
    assert len(chat.urls) == 2


def test_a_notice_waits_on_the_disk_until_the_service_takes_it(chat, tmp_path):
    chat.answers.append((503, {"Retry-After": "900"}, b""))
    with closing(StateDb(tmp_path)) as state, closing(webhooks.WebhookQueue(Service(SLACK), state)) as queue:
        queue.send(notice())
        wait_until(lambda: queue.failures)
    with closing(StateDb(tmp_path)) as state, closing(webhooks.WebhookQueue(Service(SLACK), state)) as queue:
        wait_until(lambda: len(chat.bodies) == 2 and not queue.waiting)


def test_pasted_webhooks_do_the_right_thing_or_say_what_to_write(chat, tmp_path, caplog):
    path = tmp_path / "notify.toml"
    path.write_text("".join(f'[[webhooks]]\nurl = "{url}"\n' for url in (DISCORD, SLACK, TEAMS)))
    assert [type(one).__name__ for one in load_notifications(path).every_receiver()] == [
        "Service",
        "Service",
        "Webhook",
    ]
    assert "webhooks[2] is for Teams" in caplog.text
    for text, words in (
        (f'[[webhooks]]\nurl = "{TELEGRAM}"', "goes in receivers"),
        (f'[[webhooks]]\nurl = "{SLACK}"\nreceivers = ["{TELEGRAM}"]', "move receivers to the top"),
        (f'receivers = ["{TEAMS}", "https://x.example/s3cretT0ken"]', r"cannot use receivers\[1\]"),
        ('receivers = ["s3cretT0ken"]', "must be one URL"),
    ):
        path.write_text(text)
        with pytest.raises(MotefuseError, match=words) as caught:
            load_notifications(path)
        assert "s3cret" not in str(caught.value)
    assert not chat.urls


def test_the_command_sends_an_email_as_plain_text_and_shows_a_refused_login(tmp_path):
    messages, logins = [], iter([b"235 Yes", b"535 Not with hunter2"] + [b"535 No"] * 9)

    class Smtp(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 Hello\r\n")
            for line in self.rfile:
                verb = line[:4].upper()
                if verb == b"DATA":
                    self.wfile.write(b"354 Go on\r\n")
                    content = b"".join(iter(self.rfile.readline, b".\r\n"))
                    messages.append(email.message_from_bytes(content, policy=email.policy.default))
                answers = {b"EHLO": b"250-Hello\r\n250 AUTH PLAIN", b"QUIT": b"221 Bye"}
                self.wfile.write(
                    (next(logins) if verb == b"AUTH" else answers.get(verb, b"250 OK")) + b"\r\n"
                )

    path = tmp_path / "notify.toml"
    with serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Smtp)) as port:
        url = f"mailto://me:hunter2@127.0.0.1:{port}?from=head@site.example&to=you@site.example"
        path.write_text(f'receivers = ["{url}"]')
        motefuse("notify", path)
        refused = refusal("notify", path)
    (message,) = messages
    assert (message["To"], message["Subject"]) == ("you@site.example", "motefuse: test")
    assert message.get_content_type() == "text/plain"
    assert message.get_content().strip() == "This is a test from motefuse."
    assert "535" in refused and "hunter2" not in refused


def test_a_service_that_never_answers_ends_at_the_deadline():
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"mailto://127.0.0.1:{server.getsockname()[1]}?from=head@site.example"
        assert services.run_job(services.Job([url], "Alarm"), 1).reason == "it did not answer in 1 s"


def test_the_head_does_not_import_apprise():
    check = (
        "import sys, motefuse.head.service; sys.exit('apprise' in sys.modules or 'requests' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", check], check=True)
