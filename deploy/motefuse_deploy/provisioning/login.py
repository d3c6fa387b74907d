"""Give a command its broker, authority and login: those that were named, or else the provisioned ones.

The two are never mixed. So a provisioned password goes only to the provisioned host, over TLS that is checked
against the provisioned authority.
"""

import os
from dataclasses import dataclass
from pathlib import Path

from motefuse.errors import MotefuseError
from motefuse.mqtt.address import Address, parse_address
from motefuse_deploy.printing import say
from motefuse_deploy.provisioning import BROKER_VARIABLE, DEFAULT_FOLDER, FOLDER_VARIABLE
from motefuse_deploy.provisioning.record import (
    RECORD,
    Record,
    read_password,
    read_record,
    secret_path,
    shortened,
)


@dataclass(frozen=True)
class Provisioned:
    """A folder that `provision` wrote."""

    folder: Path
    record: Record

    @property
    def authority(self) -> Path:
        return self.folder / "ca.pem"

    def site_path(self) -> Path:
        """The site file or bundle that was provisioned."""
        path = shortened(self.folder.resolve().parent / self.record.site, Path())
        if not path.is_file():
            raise MotefuseError(
                f"{self.folder} was provisioned for {path}, which is gone. Run `motefuse provision` with the "
                "site file as it is named now."
            )
        return path

    def bundle_or_site(self) -> tuple[Path, None] | tuple[None, Path]:
        """Return that path as a bundle or as a site file, for a command that was given neither."""
        from motefuse.bundle import is_bundle  # slow to import

        path = self.site_path()
        say(f"Using {path}, for which {self.folder} was provisioned.")
        return (path, None) if is_bundle(path) else (None, path)

    def address(self, user: str | None) -> Address:
        """The broker, with this user's login."""
        if user and not secret_path(self.folder, user).exists():
            raise MotefuseError(
                f"{self.folder} has no password for the user {user}. Run `motefuse provision` with the site "
                "file that needs it."
            )
        return Address(
            self.record.host,
            self.record.port,
            tls=True,
            user=user,
            password=user and read_password(self.folder, user),
            authority=self.authority,
            advice="`motefuse run` starts this broker. On a Pi, it needs the files that `provision` last "
            "wrote. If its address has changed, run `motefuse provision` again.",
        )

    def log_in(self, user: str | None) -> Address:
        """Return the broker with this user's login, and tell the user which it is."""
        address = self.address(user)
        say(f"Using {address.describe()}, from the folder {self.folder}.")
        return address

    def check_cluster(self, cluster: str) -> None:
        if cluster not in self.record.clusters:
            raise MotefuseError(
                f"{self.folder} has no users for the cluster {cluster}, only for "
                f"{', '.join(self.record.clusters)}. Name one of those with --cluster, or add it with "
                f"`motefuse provision --cluster {cluster}`."
            )

    def explain_lost_address(self) -> str:
        return (
            f"This machine no longer has the address {self.record.host}, at which the nodes look for the "
            "broker. Reserve that address for it in your router, or run `motefuse provision` and flash each "
            f"node again. If the broker is on another machine, run `motefuse provision --host "
            f"{self.record.host}`."
        )


def find_folder() -> Path | None:
    """Return the site's provisioned folder, if there is one."""
    folder = Path(os.environ.get(FOLDER_VARIABLE) or DEFAULT_FOLDER)
    return folder if os.path.isfile(folder / RECORD) else None  # noqa: PTH113 (False if it cannot be read)


def find_provisioned(authority: Path | None = None) -> Provisioned:
    """Return the provisioned folder, for a command that was given no broker. `authority` is its --ca."""
    if (folder := find_folder()) is None:
        raise MotefuseError(
            f"There is no provisioned folder at {os.environ.get(FOLDER_VARIABLE) or DEFAULT_FOLDER}. Go to "
            "the site's folder, or set a broker up with `motefuse provision site.toml`, or name one with "
            "--broker."
        )
    found = Provisioned(folder, read_record(folder))
    if not found.record.host:
        raise MotefuseError(
            f"{folder} is from an earlier release, and does not say where its broker is. Run `motefuse "
            "provision` again with the site file or bundle, or give --broker."
        )
    if authority and authority.read_bytes() != found.authority.read_bytes():
        raise MotefuseError(
            f"{authority} is not the authority of the provisioned broker. Name its broker with --broker, or "
            "leave out --ca and MOTEFUSE_CA."
        )
    return found


def find_login(broker: str | None, authority: Path | None, user: str | None) -> Address:
    """Return the broker that was named, or else the provisioned one with the login of `user`."""
    if broker is None:
        return find_provisioned(authority).log_in(user)
    address = parse_address(broker, authority)
    if broker == os.environ.get(BROKER_VARIABLE) and (folder := find_folder()):
        say(f"Using {address.describe()}, from {BROKER_VARIABLE} and not from the folder {folder}.")
    return address
