"""Download a head's new recordings, and add them to a file on the workstation."""

from pathlib import Path

from motefuse import recordings
from motefuse.head import requests
from motefuse_deploy.operating.connection import Operator


def fetch(operator: Operator, cluster: str, path: Path) -> tuple[int, int]:
    """Return the number of entries added, and the number left out because they were damaged.

    Progress is saved in the file, so an interrupted fetch resumes on the next call.
    """
    added = damaged = 0
    identity = operator.ask(cluster, requests.Fetch(flush=True), requests.Page).identity
    with recordings.opened(path) as file:
        after = dict(file.execute("SELECT id, place FROM fetched WHERE cluster = ?", (cluster,)))
        partial_place, partial = 0, b""
        while True:
            page = operator.ask(cluster, requests.Fetch(after=after, offset=len(partial)), requests.Page)
            if not page.parts:
                return added, damaged
            if partial and (page.identity, page.parts[0][0]) != (identity, partial_place):
                partial = b""  # the head has dropped that entry meanwhile
                continue
            identity = page.identity
            with file:
                for place, size, part in page.parts:
                    partial_place, partial = place, partial + part
                    if len(partial) < size:
                        break
                    try:
                        file.execute(
                            recordings.ADD, (cluster, recordings.kind_of(recordings.unpack(partial)), partial)
                        )
                        added += 1
                    except ValueError:
                        damaged += 1
                    after[identity], partial = place, b""
                    file.execute("REPLACE INTO fetched VALUES (?, ?, ?)", (identity, cluster, place))
