"""What the head and the trainer know of LoRaWAN. It does no I/O."""
