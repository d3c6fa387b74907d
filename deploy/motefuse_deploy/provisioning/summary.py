"""What `provision` tells the user: what it wrote, and the next step."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from motefuse.mqtt.address import Address
from motefuse.site.lorawan import PASSWORD_VARIABLE, Lorawan
from motefuse_deploy.provisioning import FOLDER_VARIABLE
from motefuse_deploy.provisioning.certificates import web_certificate_expiry
from motefuse_deploy.provisioning.login import find_folder
from motefuse_deploy.provisioning.record import Record, read_record, secret_path
from motefuse_deploy.provisioning.users import NETWORK_SERVER, RELOAD


def lorawan_summary(folder: Path, network: Lorawan) -> str:
    if not network.broker:
        return (
            f"The LoRaWAN network server logs in to this broker as {NETWORK_SERVER}, with the password in "
            f"{secret_path(folder, NETWORK_SERVER)} and the authority {folder / 'ca.pem'}."
        )
    if (folder / "lorawan.env").exists():
        return f"On a Pi, install {folder / 'lorawan.env'} beside head.env. It has the server's password."
    return (
        f"The head takes the network server's password from {PASSWORD_VARIABLE}. For a Pi, set that and run "
        "this again, to write lorawan.env."
    )


def summary(folder: Path, before: Record, fresh: Sequence[str]) -> Iterator[str]:
    """`before` is the folder's record from before this run, and `fresh` the users with new passwords."""
    record = read_record(folder)
    yield f"Wrote {folder}, with {len(fresh)} new password(s) in {folder / 'secrets'}."
    address = Address(record.host, record.port)
    if record.host_was_found:
        yield f"The broker is at {address}, on this machine. Reserve that address for it in your router."
    else:
        yield f"The broker is at {address}."
    if expiry := web_certificate_expiry(folder):
        yield f"The web page's certificate expires on {expiry:%Y-%m-%d}. A run in its last year renews it."
    else:
        yield f"The web page has no certificate. For one, put ca.key back in {folder} and run this again."
    if not ((found := find_folder()) and found.samefile(folder)):
        yield f"For the other commands to find this folder, set {FOLDER_VARIABLE} to its path."
    if not before.clusters:
        yield "Next, `motefuse run` starts the broker and the head on this machine."
        if not record.host_was_found:
            yield "For a Pi, copy the files there instead, as docs/head.md shows."
    elif before.host and (before.host, before.port, before.bind) != (record.host, record.port, record.bind):
        yield "Start the broker and the head again with these files."
        if (earlier := Address(before.host, before.port)) != address:
            yield (
                f"Nodes that were flashed for {earlier} must be flashed again, or moved with `motefuse "
                "update --new-broker` while a broker still answers there."
            )
    else:
        yield "A broker that `motefuse run` started takes this up by itself."
        if not record.host_was_found:
            yield f"On a Pi, install the files again, and run: {RELOAD}"
