"""Delivering notices over HTTP. Each webhook has its own thread, so a slow one delays nothing else."""

import hashlib
import logging
import threading
import time
import urllib.error
import urllib.request
from collections import deque
from collections.abc import Callable
from http.client import HTTPException
from typing import Any

import msgspec

from motefuse.errors import MotefuseError
from motefuse.head.notify.config import Notifications, Webhook
from motefuse.head.storage.state_db import StateDb

MOST_WAITING = 1000  # notices for one webhook; then the oldest go
_ANSWER_SECONDS = 15
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.5, 60.0
_BAD_NOTICE = (400, 413, 422)  # statuses that trying again cannot change


_log = logging.getLogger(__name__)


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow a redirect as a GET, without the notice and with the secret headers."""

    def redirect_request(self, *_: Any) -> None:
        return None


class DeliveryError(MotefuseError):
    def __init__(self, host: str, cause: object, status: int = 0) -> None:
        super().__init__(f"Cannot notify {host}: {cause}.")
        self.status = status


def deliver(webhook: Webhook, notice: bytes | None) -> None:
    """Post a notice, which is JSON with a `text` field. With None in its place, send a GET as a ping."""
    kind = "application/json"
    if notice and webhook.format == "text":
        kind, notice = "text/plain; charset=utf-8", msgspec.json.decode(notice)["text"].encode()
    headers = {"User-Agent": "motefuse"} | ({"Content-Type": kind} if notice else {}) | webhook.headers
    try:
        urllib.request.build_opener(_NoRedirects).open(
            urllib.request.Request(webhook.url, notice, headers), timeout=_ANSWER_SECONDS
        ).close()
    except urllib.error.HTTPError as error:
        error.close()
        raise DeliveryError(webhook.host, f"it answered with status {error.code}", error.code) from None
    except (OSError, HTTPException, ValueError) as error:
        raise DeliveryError(webhook.host, getattr(error, "reason", None) or type(error).__name__) from None


class WebhookQueue:
    """One webhook's notices, in order. They wait on the disk until it has taken them."""

    def __init__(self, webhook: Webhook, state: StateDb) -> None:
        self.failures = 0
        self._webhook, self._state = webhook, state
        self._key = hashlib.sha256(f"{webhook.url} {webhook.format}".encode()).hexdigest()
        self.waiting = deque(state.notices(self._key), MOST_WAITING)
        self._number = self.waiting[-1][0] if self.waiting else 0
        self._news = threading.Condition()
        self._closed = False
        threading.Thread(target=self._work, daemon=True).start()

    def send(self, notice: bytes) -> None:
        with self._news:
            self._number += 1
            self._state.save_notice(self._key, self._number, notice)
            if len(self.waiting) == MOST_WAITING:
                self._state.forget_notices(self._key, self.waiting[0][0])
            self.waiting.append((self._number, notice))
            self._news.notify()

    def close(self) -> None:
        with self._news:
            self._closed = True
            self._news.notify()

    def _work(self) -> None:
        pause_seconds = _FIRST_PAUSE_SECONDS
        while True:
            with self._news:
                self._news.wait_for(lambda: self.waiting or self._closed)
                if self._closed:
                    return
                number, notice = self.waiting[0]
            try:
                deliver(self._webhook, notice)
            except DeliveryError as error:
                self.failures += 1
                if self.failures.bit_count() == 1 or error.status in _BAD_NOTICE:
                    _log.error("%s (%d so far)", error, self.failures)
                if error.status not in _BAD_NOTICE:
                    time.sleep(pause_seconds)
                    pause_seconds = min(2 * pause_seconds, _LONGEST_PAUSE_SECONDS)
                    continue
            pause_seconds = _FIRST_PAUSE_SECONDS
            with self._news:
                if self.waiting and self.waiting[0][0] == number:
                    self.waiting.popleft()
                if not self._closed:
                    self._state.forget_notices(self._key, number)


def keep_pinging(notifications: Notifications, healthy: Callable[[], bool], stopped: threading.Event) -> None:
    """Ping a monitor, in a thread, for as long as the head is running and connected to its broker."""
    failures = 0
    while not stopped.is_set():
        try:
            if healthy():
                deliver(Webhook(url=notifications.ping_url), None)
        except DeliveryError as error:
            failures += 1
            if failures.bit_count() == 1:
                _log.error("%s (%d so far)", error, failures)
        stopped.wait(notifications.ping_seconds)
