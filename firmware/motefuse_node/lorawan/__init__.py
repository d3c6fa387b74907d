"""A node on LoRaWAN. Only such a node has these modules."""
