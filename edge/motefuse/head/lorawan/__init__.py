"""Taking uplinks from a LoRaWAN network server, and giving it downlinks, through its MQTT integration."""
