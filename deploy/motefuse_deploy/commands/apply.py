"""The `apply` command."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from motefuse_deploy import flags
from motefuse_deploy.printing import printable, say

if TYPE_CHECKING:
    from motefuse.mqtt.address import Address


@click.command()
@click.argument("site", type=flags.INPUT)
@click.option("--dry-run", is_flag=True, help="Only show what would change.")
@click.option("-o", "--output", type=flags.OUTPUT, help="Also write the resulting bundle to this file.")
@click.option(
    "--force",
    is_flag=True,
    help="Go on even if the change undoes another operator's, would end an alarm, or loses a reading.",
)
@flags.wait_flag
@flags.broker_flags
@flags.cluster_flag
def apply(
    site: Path, dry_run: bool, output: Path | None, force: bool, wait: float, address: "Address", cluster: str
) -> None:
    """Change a running site, and keep its trained detector.

    It shows how the site file SITE differs from what the head runs, and then makes the change as `push`
    would. It asks no question. `push --rollback` undoes it. The exit status is 3 if the head has not switched
    when --wait runs out.
    """
    from motefuse.mqtt import topics
    from motefuse.site.schema import load_site
    from motefuse_deploy.changing.plan import make_plan
    from motefuse_deploy.operating import pushing
    from motefuse_deploy.operating.connection import Operator
    from motefuse_deploy.provisioning.admission import admit_at

    if site.suffix == ".mfb":
        raise click.UsageError("`apply` takes a site file. Send a bundle with `push`.")
    if output:
        flags.check_output(output, [site])
    wanted = load_site(site)
    with Operator(address, [cluster], [topics.node_status(cluster, "+")]) as operator:
        plan = make_plan(operator, cluster, wanted, site, address)
        click.echo("\n".join(map(printable, plan.lines)))
        if plan.objection and not force and not dry_run:
            raise click.ClickException(f"Nothing was applied. {plan.objection}")
        if output:
            plan.bundle.save(output)
            say(f"Wrote bundle {plan.bundle.id} to {output}.")
        if plan.bundle.id == plan.base:
            return
        if dry_run:
            click.echo(f"Nothing was applied, as this is a dry run. {plan.objection}".strip())
            return
        admit_at(address, plan.bundle.network.site)
        bundles = {cluster: pushing.send(operator, cluster, plan.bundle.content(), force, plan.base)}
        unfinished = pushing.follow(operator, bundles, wait, say)
    pushing.finish(bundles, unfinished)
