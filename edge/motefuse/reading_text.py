"""The words that two-state sensors use, in lower case, and the readings that they stand for."""

_PAIRS = (
    ("on", "off"),
    ("true", "false"),
    ("yes", "no"),
    ("open", "closed"),
    ("opened", "close"),
    ("detected", "clear"),
    ("motion", "no motion"),
    ("occupied", "unoccupied"),
    ("present", "absent"),
    ("wet", "dry"),
    ("home", "not_home"),
    ("running", "stopped"),
    ("active", "inactive"),
    ("unlocked", "locked"),
    ("high", "low"),
)
STATES = {word: reading for pair in _PAIRS for word, reading in zip(pair, (1.0, 0.0), strict=True)}
