"""The work of the `flash` command: put the firmware, wiring, credentials and rules on a board."""
