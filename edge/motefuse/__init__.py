"""The head: bundles, inference and the MQTT daemon."""
