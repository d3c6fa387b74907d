"""MQTT for the head and the commands: broker addresses, topic names and connections."""
