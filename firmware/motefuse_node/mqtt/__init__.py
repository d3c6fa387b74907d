"""MQTT for a node: its packets, a client, and the transport that is built on them."""
