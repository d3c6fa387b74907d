"""Putting the firmware, wiring, credentials and rules on a board."""
