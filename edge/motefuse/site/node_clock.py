"""How far a node's clock can be trusted."""

CLOCK_ERROR = 0.03  # how fast it may drift from the head's; a sleeping ESP32 has only an RC clock
