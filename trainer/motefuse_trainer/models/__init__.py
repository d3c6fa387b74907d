"""The models that the trainer can fit: a folder for each, listed in `registry.py`."""
