"""What an operator can change on a running head: pauses, collection and bundles."""
