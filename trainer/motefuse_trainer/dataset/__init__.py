"""From logs to the ticks, counts and classes that a network is fitted to."""
