"""The node's files. A power cut leaves the old content of one, or the new."""

import os

CONFIG = "node.json"
AUTHORITY = "ca.der"
RULES = "rules.json"
STATE = "state.json"
CRASHES = "crashes"
HOLD = "flashing"  # while it exists, `main.py` starts nothing


def load(name: str) -> "bytes | None":
    try:
        with open(name, "rb") as file:
            content: bytes = file.read()
            return content
    except OSError:
        return None


def save(name: str, content: bytes) -> bool:
    """A full or worn flash must not stop the node, so this only says whether it worked."""
    try:
        with open(name + ".new", "wb") as file:
            file.write(content)
        os.rename(name + ".new", name)
    except OSError:
        return False
    return True
