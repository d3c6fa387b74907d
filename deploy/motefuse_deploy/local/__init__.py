"""Running mosquitto and MicroPython on this machine."""
