"""The network that needs no labels: channels that stray from their baselines, at a set false-alarm rate."""
