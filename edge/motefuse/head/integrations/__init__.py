"""Home Assistant and systemd."""
