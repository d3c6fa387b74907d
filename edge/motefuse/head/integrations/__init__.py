"""Home Assistant, Prometheus and systemd."""
