"""Novelty detection: a vote on channels that leave their baselines, which needs no labels."""
