"""The work of the commands that watch and control a running head through its broker."""
