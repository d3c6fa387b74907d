"""What the one-bit methods share: the rules that a channel could use, and the search among them."""
