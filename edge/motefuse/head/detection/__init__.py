"""Turning reports and readings into each cluster's decision, with no I/O."""
