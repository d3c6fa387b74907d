"""The constants that decide what the evidence detects. docs/methods.md says how they were chosen."""

PENALTY = 2.0  # on the square of each threshold's weight, against a loss in which one event weighs 1
POOLING = 0.7  # the size of the weights that all channels share, beside each channel's own
DRIFT = 0.5  # the random offset of a level in fitting, in units of its wander between parts of the log
LEVEL_MARGIN = 3.0  # how far a level must pass its normal range to count as new, in the same units
NOVELTY_NATS = 6.0  # the evidence of a feature that is twice as far out as normal data goes
THRESHOLD_SHARE = 0.35  # the alarm's log-odds, as a share of the log-odds of an event in training
HYSTERESIS_NATS = 0.25  # on each side of the alarm's log-odds
MOST_ALARMED = 0.1  # of held-out normal time; the threshold is raised until it alarms for no more
