"""Sites with nodes on LoRaWAN. They have seeds of their own."""
