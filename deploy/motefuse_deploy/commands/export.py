"""The `export` command."""

from pathlib import Path

import click

from motefuse_deploy import flags
from motefuse_deploy.printing import say


@click.command()
@flags.bundle_argument
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def export(bundle: Path, folder: Path) -> None:
    """Export a bundle's model to ONNX.

    This writes model.onnx and tables.json in FOLDER, so that other programs can run the model of BUNDLE.
    """
    import motefuse_trainer as trainer

    trainer.export(bundle, folder)
    say(f"Wrote model.onnx and tables.json in {folder}.")
