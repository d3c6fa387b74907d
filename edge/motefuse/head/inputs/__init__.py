"""Turning incoming MQTT messages into reports, readings and requests."""
