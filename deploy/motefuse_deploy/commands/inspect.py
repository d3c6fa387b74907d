"""The `inspect` command."""

from pathlib import Path
from typing import Any

import click

from motefuse_deploy import flags
from motefuse_deploy.printing import print_json, print_rows


@click.command()
@click.argument("files", metavar="LOG...|BUNDLE", nargs=-1, required=True, type=flags.INPUT)
@flags.json_flag
@flags.declare_log_flags
def inspect(files: tuple[Path, ...], as_json: bool, **log_flags: Any) -> None:
    """Show how a log is read, or what is in a bundle.

    For each LOG, a file of readings, this lists the channels, time span and labels that were found. For a
    BUNDLE, it shows the model and each channel's rule in the sensor's own units.
    """
    from motefuse.bundle import is_bundle

    if is_bundle(files[0]):
        _inspect_bundle(files[0], as_json)
        return
    import motefuse_trainer as trainer

    summary = trainer.inspect(files, options=trainer.LogOptions(**log_flags))
    if as_json:
        print_json(summary)
        return
    period = "" if summary.period_seconds is None else f", every {summary.period_seconds:g} s"
    click.echo(f"{summary.rows:,} rows from {summary.start} to {summary.end}{period}\n")
    print_rows(
        [("channel", "unit", "first", "min", "max", "readings", "missing", "")]
        + [
            (name, c.unit, c.first, c.min, c.max, c.readings, c.missing, "on change" if c.on_change else "")
            for name, c in summary.channels.items()
        ]
    )
    if summary.labels:
        click.echo()
        print_rows([("label", "rows"), *summary.labels.items()])
    if summary.notes:
        click.echo()
        print_rows([note] for note in summary.notes)


def _inspect_bundle(path: Path, as_json: bool) -> None:
    from motefuse.bundle import Bundle
    from motefuse.description import describe
    from motefuse.durations import duration

    description = describe(Bundle.load(path))
    if as_json:
        print_json(description)
        return
    print_rows(
        [
            ("Bundle", description.id),
            ("Model", description.model),
            ("Period", duration(description.period_seconds)),
            ("Dead node", f"noticed within {duration(description.dead_node_seconds)}"),
            ("Policy", description.policy),
            *([("Threshold", description.threshold)] if description.threshold else []),
        ]
    )
    for name, channel in description.channels.items():
        lines = [channel.rule, *(f"  {line}" for line in channel.evidence), channel.checks]
        if channel.weights and channel.weights[0] != channel.weights[1]:
            lines.insert(1, f"weight {channel.weights[1]} for a 1, and {channel.weights[0]} for a 0")
        print_rows([[""], [f"{name}, on node {channel.node}"], *([f"  {line}"] for line in lines)])
        print_rows(
            (f"  {label}:", ", ".join(f"{low:g} to {high:g} {channel.unit}".strip() for low, high in boxes))
            for label, boxes in channel.intervals.items()
        )
