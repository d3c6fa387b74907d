"""Finding and parsing each row's time."""
