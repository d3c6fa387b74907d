"""The node: runs on MicroPython, and is imported by the head for its rule and frame format."""

import gc

VERSION = "0.1.0"


def compile_core() -> None:
    """Import the large modules first and one at a time: compiling needs more memory than running does."""
    for name in ("mqtt", "rule", "node", "loop"):
        __import__(f"{__name__}.{name}")
        gc.collect()
