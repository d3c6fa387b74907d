"""Running a network over a log, and scoring its decisions."""
