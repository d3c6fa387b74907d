"""Seeded simulations that produce ordinary logs."""
