"""The work of the `feed` command: read readings from other programs, and publish them to the broker."""
