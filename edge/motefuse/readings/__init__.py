"""What counts as a reading. Logs and the head share these definitions, so that they agree."""
