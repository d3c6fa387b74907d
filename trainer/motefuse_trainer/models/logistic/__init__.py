"""Logistic fusion of one-bit reports."""
