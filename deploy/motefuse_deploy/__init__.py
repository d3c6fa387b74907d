"""The command line, and what puts a bundle to work."""
