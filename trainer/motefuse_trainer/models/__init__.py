"""The models that the trainer can fit."""
