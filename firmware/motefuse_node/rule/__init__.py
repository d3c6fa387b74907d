"""The channel rule: from a reading to the word that a node reports. `step` puts the other modules together.

Boards run these functions as they are, and the head and the trainer compile them with numba. So a
tick uses only integers after `channel_counts`, allocates nothing, and keeps every value within 31 bits.
"""
