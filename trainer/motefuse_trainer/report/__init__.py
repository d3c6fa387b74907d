"""The HTML report: how a network does, and how far to trust that."""
