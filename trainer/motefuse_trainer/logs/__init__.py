"""Reading logs as people have them."""
