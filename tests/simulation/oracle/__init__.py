"""Judging a finished run."""
