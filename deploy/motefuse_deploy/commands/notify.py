"""The `notify` command."""

from pathlib import Path

import click

from motefuse_deploy import flags


@click.command()
@click.argument("file", type=flags.INPUT)
def notify(file: Path) -> None:
    """Send a test notice to each webhook.

    FILE is the TOML file of webhooks that you give to `run --notify`. Its ping_url is tested too.
    """
    from datetime import UTC, datetime

    import msgspec

    from motefuse.head.notify.config import Notice, Webhook, load_notifications
    from motefuse.head.notify.delivery import DeliveryError, deliver

    settings, failed = load_notifications(file), False
    notice = msgspec.json.encode(Notice("test", "", "", datetime.now(UTC), "This is a test from motefuse."))
    pings = [(Webhook(url=settings.ping_url), None)] if settings.ping_url else []
    for webhook, content in [*((hook, notice) for hook in settings.webhooks), *pings]:
        try:
            deliver(webhook, content)
            click.echo(f"{webhook.host} accepted the {'notice' if content else 'ping'}.")
        except DeliveryError as error:
            click.echo(str(error), err=True)
            failed = True
    if failed:
        raise click.ClickException(f"Check the URLs and headers in {file}.")
