"""A word is a channel's whole output: four flags, with the value of a value channel above them."""

KNOWN = 1
BIT = 2
GUARD = 4
LIMIT = 8
TRIPPED = GUARD | LIMIT
FLAG_BITS = 4
FLAG_MASK = 15
