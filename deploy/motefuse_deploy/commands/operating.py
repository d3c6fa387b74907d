"""`run`."""

import logging
from pathlib import Path

import click

from motefuse_deploy.commands import flags


@click.command()
@flags.bundle_argument
@click.option("--broker", metavar="URL", required=True, help="mqtt://HOST:PORT or mqtts://HOST:PORT.")
@click.option("--cluster", "clusters", metavar="NAME", multiple=True, default=["main"], show_default=True)
@click.option("--name", help="This head's name in its status topic.  [default: the host's]")
@flags.runtime_flag
def run(bundle: Path, broker: str, clusters: tuple[str, ...], name: str | None, runtime: str) -> None:
    """Run the head: fuse the nodes' reports, and publish decisions."""
    from motefuse.bundle import Bundle
    from motefuse.head.daemon import run_head

    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    run_head(Bundle.load(bundle).on_runtime(runtime), broker, clusters, name=name)
