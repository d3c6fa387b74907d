"""Notifying people of alarms and of lasting faults."""
