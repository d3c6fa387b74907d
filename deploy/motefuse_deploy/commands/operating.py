"""`run`."""

import functools
import logging
from pathlib import Path

import click

from motefuse_deploy.commands import flags


@click.command()
@flags.bundle_argument
@click.option("--broker", metavar="URL", required=True, help="mqtt://HOST:PORT or mqtts://HOST:PORT.")
@click.option(
    "--cluster", "clusters", metavar="NAME[=BUNDLE]", multiple=True, default=["main"], show_default=True
)
@click.option("--name", help="This head's name in its status topic.  [default: the host's]")
@click.option(
    "--state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where to keep state.  [default: under ~/.local/state]",
)
@click.option("--ca", type=flags.INPUT, help="For mqtts: the authority to trust.  [default: the system's]")
@click.option("--metrics-port", type=click.IntRange(1, 65_535), help="Serve Prometheus metrics on loopback.")
@flags.runtime_flag
def run(
    bundle: Path,
    broker: str,
    clusters: tuple[str, ...],
    name: str | None,
    state_dir: Path | None,
    ca: Path | None,
    metrics_port: int | None,
    runtime: str,
) -> None:
    """Run the head: fuse the nodes' reports, and publish decisions."""
    from motefuse.bundle import Bundle
    from motefuse.head.running import default_state_dir, run_head

    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    load = functools.cache(lambda path: Bundle.load(path).on_runtime(runtime))
    paths = dict(cluster.partition("=")[::2] for cluster in clusters)
    run_head(
        load(bundle),
        broker,
        list(paths),
        name,
        own_bundles={cluster: load(path) for cluster, path in paths.items() if path},
        state_dir=state_dir or default_state_dir(broker, list(paths)),
        authority=ca,
        metrics_port=metrics_port,
    )
