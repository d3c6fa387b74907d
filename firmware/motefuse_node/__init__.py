"""The node: runs on MicroPython, and is imported by the head for its rule and frame format."""

import gc

VERSION = "0.1.0"


def compile_core() -> None:
    """Import the large modules one at a time, and collect the compiler's garbage after each.

    Compiling needs more memory than running does. Garbage left between lasting objects would also fragment
    the heap, and MicroPython's table of names needs several kilobytes in one piece when it grows.
    """
    for name in ("mqtt.client", "rule.evidence", "rule.kinds", "rule.step", "backlog", "node", "loop"):
        __import__(f"{__name__}.{name}")
        gc.collect()
