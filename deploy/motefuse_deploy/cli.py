"""The `motefuse` command."""

import atexit
import gc
import sys

import click

from motefuse.errors import MotefuseError
from motefuse_deploy.commands import (
    acknowledge,
    collect,
    demo,
    doctor,
    evaluate,
    export,
    feed,
    fetch,
    flash,
    init,
    inspect,
    label,
    notify,
    pause,
    predict,
    provision,
    push,
    rehearse,
    resume,
    retrain,
    run,
    simulate,
    train,
    watch,
)


@click.group(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    commands=[
        demo.demo,
        inspect.inspect,
        init.init,
        train.train,
        evaluate.evaluate,
        predict.predict,
        export.export,
        rehearse.rehearse,
        simulate.simulate,
        provision.provision,
        flash.flash,
        run.run,
        feed.feed,
        notify.notify,
        watch.watch,
        doctor.doctor,
        pause.pause,
        resume.resume,
        acknowledge.acknowledge,
        collect.collect,
        label.label,
        fetch.fetch,
        retrain.retrain,
        push.push,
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
