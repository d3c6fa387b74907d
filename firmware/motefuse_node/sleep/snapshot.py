"""A node's snapshot as bytes for the RTC's memory.

Format 3 is a line of JSON with all but the channels' rows, a line with a `struct` format, and a row in that
format for each channel: its word at the last urgent change, and its state. Formats 1 and 2 are only JSON,
with the channels as in `state.json`. If a snapshot is damaged, or is for other rules, the node starts from
`state.json`.
"""

import json
import struct

from motefuse_node.config import RTC_BYTES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any


def encode(snapshot: "dict[str, Any]") -> bytes:
    """The result may be too long for the RTC's memory."""
    rows = snapshot["rows"]
    others = {key: value for key, value in snapshot.items() if key != "rows"}
    content = json.dumps(others, separators=(",", ":")).encode() + b"\n"
    if not rows:
        return content
    layout = f"<{len(rows[0])}i"
    # Finding narrower fields takes time, so it is done only if the room is needed.
    if len(content) + len(layout) + 1 + len(rows) * struct.calcsize(layout) > RTC_BYTES:
        layout = "<" + "".join([_narrowest_code(column) for column in zip(*rows)])
    return content + layout.encode() + b"\n" + b"".join([struct.pack(layout, *row) for row in rows])


def decode(content: bytes) -> "dict[str, Any] | None":
    """None if the memory holds no snapshot. Earlier formats are only the line of JSON."""
    text, _, rest = content.partition(b"\n")
    codes, _, packed = rest.partition(b"\n")
    try:
        snapshot, layout = dict(json.loads(text)), codes.decode()
    except ValueError:
        return None
    starts = range(0, len(packed), struct.calcsize(layout)) if packed else ()
    snapshot["rows"] = [struct.unpack_from(layout, packed, start) for start in starts]
    return snapshot


def _narrowest_code(numbers: "Sequence[int]") -> str:
    size = max(map(abs, numbers))
    return "b" if size < 0x80 else "h" if size < 0x8000 else "i"
