"""The head at work. `core` decides without I/O; `daemon` joins it to a broker and a clock."""
