"""The node: runs on MicroPython, and is imported by the head for its rule and frame format."""
