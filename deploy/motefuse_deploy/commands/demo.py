"""The `demo` command."""

import click


@click.command()
@click.argument("scenario", type=click.Choice(["water", "fire"]), default="water")
def demo(scenario: str) -> None:
    """Train and rehearse a network on a simulated log."""
    from motefuse_deploy.demo import run_demo

    run_demo(scenario)
