"""The `motefuse` command."""

import atexit
import gc
import sys

import click

from motefuse.errors import MotefuseError
from motefuse_deploy.commands import (
    flashing,
    inspecting,
    labelling,
    operating,
    provisioning,
    renewing,
    running,
    scoring,
    simulating,
    training,
    trying,
)


@click.group(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    commands=[
        trying.demo,
        inspecting.inspect,
        training.init,
        training.train,
        scoring.evaluate,
        scoring.predict,
        scoring.export,
        trying.rehearse,
        simulating.simulate,
        provisioning.provision,
        flashing.flash,
        running.run,
        running.feed,
        running.notify,
        operating.watch,
        operating.doctor,
        operating.pause,
        operating.resume,
        operating.acknowledge,
        renewing.collect,
        labelling.label,
        renewing.fetch,
        renewing.retrain,
        renewing.push,
    ],
)
@click.version_option(package_name="motefuse")
def motefuse() -> None:
    """Turn sensor logs into a detection network whose nodes are almost silent."""


def main() -> None:
    # Searching the libraries' objects for garbage, as they load and at exit, takes a fifth of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        motefuse()
    except MotefuseError as error:
        sys.exit(f"Error: {error}")
    except ModuleNotFoundError as error:
        sys.exit(
            f"Error: this command needs the workstation extra ({error.name} is not installed). "
            "Install motefuse again with it, as in: pip install '.[workstation]'"
        )
    except OSError as error:
        sys.exit(f"Error: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}.")
