"""`feed`: readings from other programs, to the broker."""
