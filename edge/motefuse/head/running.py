"""The head as a process: a daemon for each bundle, on one store, until it is told to stop."""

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
from motefuse.head import topics
from motefuse.head.address import parse_address
from motefuse.head.clock import Clock, monotonic_clock
from motefuse.head.daemon import Daemon
from motefuse.head.metrics import serving_metrics
from motefuse.head.state import Store
from motefuse.head.systemd import notify

MOST_BUNDLES = 32  # each has a thread and its own connections, and `select` takes under 1,024 of those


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
) -> None:
    """Run until SIGINT or SIGTERM. The broker must be there at the start; later it is awaited for ever.

    `bundle` serves each cluster that has none in `own_bundles`. With no `state_dir`, nothing is kept.
    """
    address = parse_address(broker_url, authority)
    if name is None:
        name = re.sub(r"[^A-Za-z0-9_-]", "-", socket.gethostname())[:64]
    topics.check_name("head", name)
    groups = _by_bundle(bundle, clusters, own_bundles or {})
    with closing(Store(state_dir)) as store, ExitStack() as stack:
        daemons = [
            stack.enter_context(closing(Daemon(each, address, own, name, store))) for each, own in groups
        ]

        def stop() -> None:
            for daemon in daemons:
                daemon.stop()

        def drive(daemon: Daemon) -> None:
            try:
                clock(daemon)
            finally:
                stop()  # a head that serves only some of its clusters must end, so that it is restarted

        def metrics() -> Counter[str]:
            samples = Counter({"state_failures_total": store.failures})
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


def _by_bundle(
    bundle: Bundle, clusters: Sequence[str], own: Mapping[str, Bundle]
) -> list[tuple[Bundle, list[str]]]:
    if not clusters:
        raise MotefuseError("The head has no cluster to serve. Name at least one, such as 'main'.")
    groups: dict[str, tuple[Bundle, list[str]]] = {}
    for cluster in dict.fromkeys(clusters):
        topics.check_name("cluster", cluster)
        each = own.get(cluster, bundle)
        groups.setdefault(each.id, (each, []))[1].append(cluster)
    if len(groups) > MOST_BUNDLES:
        raise MotefuseError(
            f"One head runs up to {MOST_BUNDLES} different bundles. Split the clusters between heads."
        )
    for each, _ in groups.values():
        each.check()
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
