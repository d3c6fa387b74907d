"""Working out which columns are channels and labels, and reading their cells."""
