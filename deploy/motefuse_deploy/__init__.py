"""The `motefuse` command, and the tools that deploy and operate a network."""
