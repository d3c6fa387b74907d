"""The `run` command."""

import functools
import logging
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from motefuse_deploy import flags
from motefuse_deploy.printing import say
from motefuse_deploy.startup import starts_quickly

# The device classes of Home Assistant's binary sensors for which `on` can mean an alarm.
DEVICE_CLASSES = [
    "problem",
    "safety",
    "occupancy",
    "presence",
    "motion",
    "moisture",
    "smoke",
    "gas",
    "carbon_monoxide",
    "heat",
    "cold",
    "vibration",
    "sound",
    "tamper",
    "running",
    "moving",
    "light",
    "power",
    "opening",
    "door",
    "window",
]


@click.command()
@click.argument("bundle", type=flags.INPUT, required=False)
@click.option(
    "--site",
    type=flags.INPUT,
    help="Run with this site file and no bundle: record the readings, and alarm only on hard limits.",
)
@flags.broker_flag
@click.option(
    "--cluster",
    "clusters",
    metavar="NAME[=BUNDLE]",
    multiple=True,
    default=["main"],
    show_default=True,
    help="A cluster of nodes to decide for. Add =BUNDLE to give it a bundle of its own. Repeat for more.",
)
@click.option(
    "--name", help="This head's name, which appears in its MQTT status topic.  [default: the host name]"
)
@click.option(
    "--state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where to keep state and recordings.  [default: `state` in the provisioned folder, or with "
    "--broker under ~/.local/state]",
)
@flags.ca_flag
@click.option(
    "--lorawan-ca",
    type=flags.INPUT,
    envvar="MOTEFUSE_LORAWAN_CA",
    show_envvar=True,
    help="The PEM file of the certificate authority for the broker under [lorawan], if the system does not"
    " trust it.",
)
@click.option(
    "--home-assistant",
    "device_class",
    metavar="CLASS",
    type=click.Choice(DEVICE_CLASSES),
    envvar="MOTEFUSE_HOME_ASSISTANT",
    show_envvar=True,
    help="Announce each cluster to Home Assistant as a binary sensor of this device class, such as"
    " problem, smoke or occupancy.",
)
@click.option(
    "--discovery-prefix",
    default="homeassistant",
    show_default=True,
    help="The topic prefix for Home Assistant's MQTT discovery.",
)
@click.option(
    "--notify",
    type=flags.INPUT,
    envvar="MOTEFUSE_NOTIFY",
    show_envvar=True,
    help="A TOML file of whom to notify of alarms, of a lasting unknown, and of warnings.",
)
@click.option(
    "--record-mb",
    type=click.FloatRange(0, 1e6),
    default=400,
    show_default=True,
    help="The disk space for recordings, in MB. When it is full, the oldest are deleted.",
)
@click.option(
    "--metrics-port",
    type=click.IntRange(1, 65_535),
    help="Serve Prometheus metrics on this port of 127.0.0.1.",
)
@flags.runtime_flag
@starts_quickly
def run(
    bundle: Path | None,
    site: Path | None,
    broker: str | None,
    clusters: tuple[str, ...],
    name: str | None,
    state_dir: Path | None,
    ca: Path | None,
    device_class: str | None,
    discovery_prefix: str,
    notify: Path | None,
    runtime: str,
    **settings: Any,
) -> None:
    """Run the head, which turns the nodes' reports into decisions.

    BUNDLE is a file from `train`. The head publishes alarm, clear or unknown for each cluster over MQTT, and
    runs until it is stopped. If you have no log to train on yet, give --site in place of BUNDLE.

    With no --broker, this also runs the broker that `provision` set up, and needs neither BUNDLE nor --site.
    """
    if (bundle and site) or (broker is not None and not (bundle or site)):
        raise click.UsageError(
            "Give either a bundle to run, or --site to collect a first log. A bundle already holds its site."
        )
    from motefuse.bundle import Bundle
    from motefuse.head.integrations.home_assistant import HomeAssistant
    from motefuse.head.notify.config import load_notifications
    from motefuse.head.service import default_state_dir, run_head
    from motefuse.limits_bundle import limits_bundle
    from motefuse.lorawan.heartbeat_airtime import airtime_warning
    from motefuse.mqtt import topics
    from motefuse.site.schema import load_site
    from motefuse_deploy.provisioning.login import find_login, find_provisioned

    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    topics.check_name("discovery prefix", discovery_prefix)
    load = functools.cache(lambda path: Bundle.load(path).on_runtime(runtime))
    paths = dict(cluster.partition("=")[::2] for cluster in clusters)
    provisioned = find_provisioned(ca) if broker is None else None
    if provisioned and not (bundle or site):
        bundle, site = provisioned.bundle_or_site()
    if (
        provisioned
        and click.get_current_context().get_parameter_source("clusters") == ParameterSource.DEFAULT
    ):
        paths = dict.fromkeys(provisioned.record.clusters, "")
    main_bundle = limits_bundle(load_site(site)) if site else load(bundle)
    if site:  # `train` keeps its own bundles within their airtime
        for node in main_bundle.network.site.modems():
            if warning := airtime_warning(main_bundle.network.site, node):
                say(warning)
    own_bundles = {cluster: load(path) for cluster, path in paths.items() if path}
    notifications = load_notifications(notify) if notify else None
    with ExitStack() as stack:
        if provisioned:
            from motefuse_deploy.provisioning.own_broker import serving_head  # needs the workstation extra

            sites = {cluster: own_bundles.get(cluster, main_bundle).network.site for cluster in paths}
            address = stack.enter_context(serving_head(provisioned, sites))
            # The usual folder is named after the broker's address, so it would not outlast a change of that.
            if not (state_dir or os.environ.get("STATE_DIRECTORY")):
                state_dir = provisioned.folder / "state"
        else:
            address = find_login(broker, ca, None)
        run_head(
            main_bundle,
            address,
            list(paths),
            name,
            own_bundles=own_bundles,
            state_dir=state_dir or default_state_dir(address, list(paths)),
            notifications=notifications,
            home_assistant=HomeAssistant(device_class, discovery_prefix) if device_class else None,
            **settings,
        )
