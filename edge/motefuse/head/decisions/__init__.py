"""Numbering, storing and publishing decisions, and the history of alarms."""
