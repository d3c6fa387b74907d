"""The site file: its schema, the sensors' wiring, and other makers' sources."""
