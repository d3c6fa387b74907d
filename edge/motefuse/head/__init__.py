"""The head. `parts.py` builds its parts, `daemon.py` joins them to a broker, and `service.py` runs it."""
