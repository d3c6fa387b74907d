"""What an operator does to a running head, through its broker."""
