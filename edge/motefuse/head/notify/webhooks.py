"""Each receiver's queue of notices. It has its own thread, so a slow receiver delays nothing else."""

import hashlib
import logging
import threading
from collections.abc import Callable, Sequence

import msgspec

from motefuse.head.notify.config import Notifications, Receiver, Summary, Webhook
from motefuse.head.notify.delivery import BUSY_STATUSES, DeliveryError, deliver, ping
from motefuse.head.notify.wording import MOST_NAMES, summary
from motefuse.head.storage.state_db import StateDb

MOST_WAITING = 1000  # notices for one webhook; then the older half become one summary
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.5, 60.0
_BAD_NOTICE = (400, 413, 422)  # statuses that blame the notice itself
_TRIES_IN_TURN = 3  # before a notice that fails lets later ones go first

_log = logging.getLogger(__name__)


class WebhookQueue:
    """One receiver's notices, by number. They wait on the disk until it has taken them, or their summary."""

    def __init__(self, webhook: Receiver, state: StateDb, earlier: Sequence[Receiver] = ()) -> None:
        """`earlier` are the head's receivers before this one. Some may differ from it only in headers."""
        self.failures = 0
        self.is_for_people = not (isinstance(webhook, Webhook) and webhook.format == "json")
        self._webhook, self._state = webhook, state
        self._key = hashlib.sha256(f"{webhook.url} {webhook.format}".encode()).hexdigest()
        if alike := sum((one.url, one.format) == (webhook.url, webhook.format) for one in earlier):
            self._key += f" {alike}"
        self.waiting = dict(state.notices(self._key))
        self.refused: dict[int, bytes] = {}  # these are tried in turn, while none is waiting
        self._number = max(self.waiting, default=0)
        self._sending = 0  # the number of the latest notice to be tried
        self._tries = 0  # how often that one has failed
        self._changed = threading.Condition()  # take it after the state's `one_write`, never before
        self._closed = False
        threading.Thread(target=self._work, daemon=True).start()

    def send(self, notice: bytes) -> None:
        with self._state.one_write(), self._changed:
            if len(self.waiting) + len(self.refused) >= MOST_WAITING:
                self._summarise_oldest()
            self._number += 1
            self._state.save_notice(self._key, self._number, notice)
            self.waiting[self._number] = notice
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()

    def _summarise_oldest(self) -> None:
        numbers = sorted({*self.waiting, *self.refused} - {self._sending})[: MOST_WAITING // 2]
        notices = [msgspec.json.decode(self._remove(number), type=Summary) for number in numbers]
        content = msgspec.json.encode(summary(notices))
        self._state.forget_notices(self._key, numbers)
        self._state.save_notice(self._key, numbers[0], content)
        self.waiting = dict(sorted([(numbers[0], content), *self.waiting.items()]))

    def _remove(self, number: int) -> bytes:
        return self.waiting.pop(number) if number in self.waiting else self.refused.pop(number)

    def _work(self) -> None:
        pause_seconds = _FIRST_PAUSE_SECONDS
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self.waiting or self.refused or self._closed)
                if self._closed:
                    return
                number, notice = next(iter((self.waiting or self.refused).items()))
                if number != self._sending:
                    self._sending, self._tries = number, 0
            try:
                deliver(self._webhook, notice)
            except DeliveryError as error:
                self._take_failure(number, error, max(pause_seconds, error.retry_after_seconds))
                pause_seconds = min(2 * pause_seconds, _LONGEST_PAUSE_SECONDS)
                continue
            pause_seconds = _FIRST_PAUSE_SECONDS
            with self._state.one_write(), self._changed:
                done = [number, *self._overtaken_all_clears(number, notice)]
                for each in done:
                    self._remove(each)
                if not self._closed:
                    self._state.forget_notices(self._key, done)

    def _overtaken_all_clears(self, number: int, content: bytes) -> list[int]:
        """An all-clear that was set aside must not arrive after a later alarm of its cluster."""
        taken = msgspec.json.decode(content, type=Summary)
        if taken.is_quiet:
            return []
        earlier = {
            at: msgspec.json.decode(one, type=Summary) for at, one in self.refused.items() if at < number
        }
        clusters = taken.clusters or [taken.cluster]  # an alarm may have been taken only as a summary
        return [at for at, one in earlier.items() if one.kind == "clear" and one.cluster in clusters]

    def _take_failure(self, number: int, error: DeliveryError, pause_seconds: float) -> None:
        self.failures += 1
        is_bad = error.status in _BAD_NOTICE
        if self.failures.bit_count() == 1 or (is_bad and number in self.waiting):
            _log.error("%s (%d so far)", error, self.failures)
        may_be_bad = error.connected and error.status not in BUSY_STATUSES
        with self._changed:
            if may_be_bad:
                self._tries += 1
            set_aside = may_be_bad and (is_bad or self._tries >= _TRIES_IN_TURN or number in self.refused)
            if set_aside:
                notice = self._remove(number)
                self.refused[number] = _shortened(notice) if is_bad else notice
                self._changed.wait_for(lambda: self._closed, _FIRST_PAUSE_SECONDS)
            # The pause after one bad notice must not hold up the others.
            self._changed.wait_for(lambda: self._closed or (set_aside and self.waiting), pause_seconds)


def _shortened(notice: bytes) -> bytes:
    """A summary of one notice, which a webhook may take though it refuses the notice itself."""
    short = summary([msgspec.json.decode(notice, type=Summary)])
    return msgspec.json.encode(msgspec.structs.replace(short, clusters=short.clusters[:MOST_NAMES]))


def keep_pinging(notifications: Notifications, healthy: Callable[[], bool], stopped: threading.Event) -> None:
    """Ping a monitor, in a thread, for as long as the head is running and connected to its broker."""
    failures = 0
    while not stopped.is_set():
        try:
            if healthy():
                ping(notifications.ping_url)
        except DeliveryError as error:
            failures += 1
            if failures.bit_count() == 1:
                _log.error("%s (%d so far)", error, failures)
        stopped.wait(notifications.ping_seconds)
