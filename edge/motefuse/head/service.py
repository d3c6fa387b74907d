"""The head as a process: a daemon for each period, on one store, until it is told to stop."""

import hashlib
import os
import re
import signal
import socket
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from motefuse.bundle import Bundle
from motefuse.errors import MotefuseError
from motefuse.head.clock import Clock, monotonic_clock
from motefuse.head.control.rollout import Plan, plan
from motefuse.head.daemon import Daemon
from motefuse.head.integrations.home_assistant import HomeAssistant
from motefuse.head.integrations.prometheus import serving_metrics
from motefuse.head.integrations.systemd import notify
from motefuse.head.notify.config import Notifications
from motefuse.head.notify.webhooks import Courier, keep_pinging
from motefuse.head.station import Services, Station
from motefuse.head.storage.recordings_db import Archive
from motefuse.head.storage.state_db import Store
from motefuse.mqtt import topics
from motefuse.mqtt.address import parse_address

MOST_BUNDLES = 32  # each may need a thread and its own connections, and `select` takes under 1,024 of those


def run_head(
    bundle: Bundle,
    broker_url: str,
    clusters: Sequence[str],
    name: str | None = None,
    clock: Clock = monotonic_clock,
    *,
    own_bundles: Mapping[str, Bundle] | None = None,
    state_dir: Path | None = None,
    authority: Path | None = None,
    metrics_port: int | None = None,
    record_mb: float = 400,
    notifications: Notifications | None = None,
    home_assistant: HomeAssistant | None = None,
) -> None:
    """Run until SIGINT or SIGTERM. The broker must be there at the start; later it is awaited for ever.

    `bundle` serves each cluster that has none in `own_bundles`. With no `state_dir`, nothing is kept.
    """
    address = parse_address(broker_url, authority)
    if name is None:
        name = re.sub(r"[^A-Za-z0-9_-]", "-", socket.gethostname())[:64]
    topics.check_name("head", name)
    given = _given_bundles(bundle, clusters, own_bundles or {})
    notifications = notifications or Notifications()
    with closing(Store(state_dir)) as store, ExitStack() as stack:
        archive = stack.enter_context(
            closing(Archive(state_dir and state_dir / "recordings", int(record_mb * 2**20)))
        )
        couriers = [stack.enter_context(closing(Courier(hook, store))) for hook in notifications.webhooks]
        services = Services(name, address, store, archive, notifications, couriers, home_assistant)
        daemons = [
            stack.enter_context(closing(Daemon(Station(services, plans))))
            for plans in _by_period(given, store)
        ]
        stopped = threading.Event()
        stack.callback(stopped.set)

        def stop() -> None:
            for daemon in daemons:
                daemon.stop()

        def drive(daemon: Daemon) -> None:
            try:
                clock(daemon)
            finally:
                stop()  # a head that serves only some of its clusters must end, so that it is restarted

        def metrics() -> Counter[str]:
            samples = Counter(
                state_failures_total=store.failures + archive.failures,
                batches_dropped_total=archive.dropped,
                notices_waiting=sum(len(courier.waiting) for courier in couriers),
            )
            for daemon in daemons:
                samples.update(daemon.metrics())
            return samples

        with (
            _on_stop_signals(stop),
            serving_metrics(metrics_port, metrics),
            ThreadPoolExecutor(len(daemons)) as pool,
        ):
            for daemon in daemons:
                daemon.start()
            notify(b"READY=1")
            if notifications.ping_url:
                arguments = (notifications, lambda: all(map(Daemon.is_healthy, daemons)), stopped)
                threading.Thread(target=keep_pinging, args=arguments, daemon=True).start()
            others = [pool.submit(drive, daemon) for daemon in daemons[1:]]
            drive(daemons[0])
            for other in others:
                other.result()


def default_state_dir(broker_url: str, clusters: Sequence[str]) -> Path:
    """systemd's if it gives one. Otherwise one in the user's for each broker and set of clusters."""
    if given := os.environ.get("STATE_DIRECTORY"):
        return Path(given.split(":")[0])
    served = " ".join([str(parse_address(broker_url)), *sorted(set(clusters))])
    states = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return states / "motefuse" / hashlib.sha256(served.encode()).hexdigest()[:12]


def _given_bundles(bundle: Bundle, clusters: Sequence[str], own: Mapping[str, Bundle]) -> dict[str, Bundle]:
    if not clusters:
        raise MotefuseError("The head has no cluster to serve. Name at least one, such as 'main'.")
    for cluster in clusters:
        topics.check_name("cluster", cluster)
    given = {cluster: own.get(cluster, bundle) for cluster in clusters}
    if len(different := {each.id: each for each in given.values()}) > MOST_BUNDLES:
        raise MotefuseError(
            f"One head runs up to {MOST_BUNDLES} different bundles. Split the clusters between heads."
        )
    for each in different.values():
        each.check()
    return given


def _by_period(given: Mapping[str, Bundle], store: Store) -> list[dict[str, Plan]]:
    groups: dict[float, dict[str, Plan]] = {}
    kept: dict[str, Bundle | None] = {}
    for cluster, bundle in given.items():
        groups.setdefault(bundle.network.site.period_seconds, {})[cluster] = plan(
            cluster, bundle, store, kept
        )
    return list(groups.values())


@contextmanager
def _on_stop_signals(stop: Callable[[], None]) -> Iterator[None]:
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda *_: stop()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
