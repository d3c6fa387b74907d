"""What a node tells the head about its rules: which it has, and how much it has of the next.

This is all that an uplink needs. `rules_receiver` is imported only when a piece arrives.
"""

from binascii import crc32

from motefuse_node.flash_files import RULES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motefuse_node.flash_files import FileStore

PIECES = "pieces"  # a file: the progress of a transfer, and then the bytes that have come
CHECKSUM_BYTES = 3  # the whole progress between transfers
PROGRESS_BYTES = 7  # during one, its tag and the number of bytes that have come follow
LAST = 0x8000  # added to the last piece's offset, and to the number of bytes once that piece has come


def checksum(rules: bytes) -> bytes:
    crc: int = crc32(rules)
    return (crc & 0xFFFFFF).to_bytes(CHECKSUM_BYTES, "little")


def progress(files: "FileStore") -> bytes:
    """It changes only when a piece is taken or rules are stored, so a caller may keep it until then."""
    own = checksum(files.load(RULES) or b"")
    kept = files.load(PIECES) or b""
    return kept[:PROGRESS_BYTES] if len(kept) >= PROGRESS_BYTES and kept.startswith(own) else own
