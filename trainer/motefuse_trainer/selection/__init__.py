"""Choosing among candidate networks by cross-validation."""
