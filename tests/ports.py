"""Ports that a test can name now, and listen on later or more than once."""

import atexit
import socket

from motefuse_deploy.local.mosquitto import HOST

# The system gives higher numbers to outgoing connections and to servers that ask for any port.
PORTS = range(10_000, 16_000)


def reserved_port():
    """A free TCP port that no other test gets while this process lives.

    Holding the UDP port of the same number is the reservation, which every worker can see.
    """
    for port in PORTS:
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind((HOST, port))
            with socket.socket() as probe:
                probe.bind((HOST, port))
        except OSError:
            reservation.close()
        else:
            atexit.register(reservation.close)
            return port
    raise OSError(f"Every port from {PORTS[0]} to {PORTS[-1]} is taken.")
