"""The head as a process. It opens the state folder, and runs a daemon for each period until stopped."""

import hashlib
import os
import re
import signal
import socket
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from motefuse.bundle import Bundle
from motefuse.errors import MotefuseError
from motefuse.head.clock import SYSTEM_CLOCK, Clock
from motefuse.head.control.lorawan_checks import DeviceOwners, server_broker
from motefuse.head.control.start_plan import StartPlan, plan_start
from motefuse.head.daemon import START_SECONDS, Daemon
from motefuse.head.integrations import systemd
from motefuse.head.integrations.home_assistant import HomeAssistant
from motefuse.head.name_claim import NameClaim
from motefuse.head.notify.config import Notifications
from motefuse.head.notify.webhooks import WebhookQueue, keep_pinging
from motefuse.head.parts import Parts, Resources
from motefuse.head.storage import state_folder
from motefuse.head.storage.recordings_db import RecordingsDb
from motefuse.head.storage.state_db import StateDb
from motefuse.head.tick_loop import run_ticks
from motefuse.mqtt import topics
from motefuse.mqtt.address import Address, parse_address
from motefuse.mqtt.connection import SocketBroker

MOST_BUNDLES = 32  # each may need a thread and its own connections, and `select` takes under 1,024 of those


def run_head(
    bundle: Bundle,
    broker: str | Address,
    clusters: Sequence[str],
    name: str | None = None,
    drive: Callable[[Daemon], None] = run_ticks,
    *,
    own_bundles: Mapping[str, Bundle] | None = None,
    state_dir: Path | None = None,
    metrics_port: int | None = None,
    record_mb: float = 400,
    notifications: Notifications | None = None,
    home_assistant: HomeAssistant | None = None,
    lorawan_ca: Path | None = None,
    clock: Clock = SYSTEM_CLOCK,
) -> None:
    """Run until SIGINT or SIGTERM. The broker must be there at the start; later it is awaited for ever.

    `broker` may be a URL. `bundle` serves each cluster that has none in `own_bundles`.
    With no `state_dir`, nothing is kept. `drive` ticks a connected daemon, and returns when it is to stop.
    """
    address = parse_address(broker) if isinstance(broker, str) else broker
    if name is None:
        name = re.sub(r"[^A-Za-z0-9_-]", "-", socket.gethostname())[:64]
    topics.check_name("head", name)
    given = _given_bundles(bundle, clusters, own_bundles or {})
    _check_server_broker(given, lorawan_ca)
    notifications = notifications or Notifications()
    with ExitStack() as stack:
        state = stack.enter_context(closing(StateDb(state_dir)))
        recordings = RecordingsDb(
            state_dir and state_dir / state_folder.RECORDINGS, int(record_mb * 2**20), clock
        )
        stack.callback(recordings.close)
        checker = ThreadPoolExecutor(1)
        stack.callback(checker.shutdown, cancel_futures=True)
        receivers = notifications.every_receiver()
        webhooks = [
            stack.enter_context(closing(WebhookQueue(receiver, state, receivers[:place])))
            for place, receiver in enumerate(receivers)
        ]
        resources = Resources(
            name,
            clock,
            state,
            recordings,
            checker,
            notifications,
            webhooks,
            home_assistant,
            lorawan_authority=lorawan_ca,
        )
        by_period = _by_period(given, state)
        _claim_devices(by_period, resources.device_owners)
        groups = [Parts(resources, plans) for plans in by_period]
        brokers = [stack.enter_context(closing(SocketBroker(address))) for _ in groups]
        claim = NameClaim(brokers[0], name, list(given), clock)
        claim.establish(START_SECONDS)
        daemons = [
            stack.enter_context(_serving(Daemon(parts, own, claim if own is brokers[0] else None), claim))
            for parts, own in zip(groups, brokers, strict=True)
        ]
        if metrics_port is not None:
            from motefuse.head.prometheus_metrics import serving_metrics  # slow to import

            stack.enter_context(serving_metrics(metrics_port, daemons))
        _run_daemons(daemons, drive, notifications)


@contextmanager
def _serving(daemon: Daemon, claim: NameClaim) -> Iterator[Daemon]:
    try:
        yield daemon
    finally:
        daemon.close(parting=not claim.lost)


def _run_daemons(
    daemons: Sequence[Daemon], drive: Callable[[Daemon], None], notifications: Notifications
) -> None:
    stopped = threading.Event()

    def stop() -> None:
        for daemon in daemons:
            daemon.stop()

    def run(daemon: Daemon) -> None:
        try:
            drive(daemon)
        finally:
            stop()  # a head that serves only some of its clusters must end, so that it is restarted
            stopped.set()

    with _on_stop_signals(stop), ThreadPoolExecutor(len(daemons)) as pool:
        for daemon in daemons:
            daemon.start()
        systemd.notify(b"READY=1")
        if notifications.ping_url:
            arguments = (notifications, lambda: all(map(Daemon.is_healthy, daemons)), stopped)
            threading.Thread(target=keep_pinging, args=arguments, daemon=True).start()
        others = [pool.submit(run, daemon) for daemon in daemons[1:]]
        run(daemons[0])
        for other in others:
            other.result()


def default_state_dir(address: Address, clusters: Sequence[str]) -> Path:
    """The folder that systemd gives, or else one in the user's home for this broker and these clusters."""
    if given := os.environ.get("STATE_DIRECTORY"):
        return Path(given.split(os.pathsep)[0])
    served = " ".join([str(address), *sorted(set(clusters))])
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


def _check_server_broker(given: Mapping[str, Bundle], authority: Path | None) -> None:
    address = server_broker((bundle.network.site for bundle in given.values()), authority)
    if authority and not (address and address.tls_context()):
        raise MotefuseError("--lorawan-ca is for TLS, so `broker` under [lorawan] must start with mqtts://.")


def _claim_devices(by_period: Sequence[Mapping[str, StartPlan]], owners: DeviceOwners) -> None:
    for plans in by_period:
        for cluster, plan in plans.items():
            for bundle in filter(None, (plan.running, plan.staged)):
                owners.claim(cluster, bundle.network.site)


def _by_period(given: Mapping[str, Bundle], state: StateDb) -> list[dict[str, StartPlan]]:
    groups: dict[float, dict[str, StartPlan]] = {}
    kept: dict[str, Bundle | None] = {}
    for cluster, bundle in given.items():
        groups.setdefault(bundle.network.site.period_seconds, {})[cluster] = plan_start(
            cluster, bundle, state, kept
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
