"""What the head keeps on disk: its state and its recordings."""
