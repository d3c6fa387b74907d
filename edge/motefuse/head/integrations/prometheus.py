"""A head's counters over HTTP on loopback, in Prometheus's text format."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from motefuse.errors import MotefuseError

_CLIENT_SECONDS = 5


@contextmanager
def serving_metrics(port: int | None, read: Callable[[], Mapping[str, int]]) -> Iterator[None]:
    """`read` gives each sample by its name and labels. With no port, nothing is served."""
    if port is None:
        yield
        return

    class Handler(BaseHTTPRequestHandler):
        timeout = _CLIENT_SECONDS

        def do_GET(self) -> None:
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(
                "".join(f"motefuse_{name} {value}\n" for name, value in sorted(read().items())).encode()
            )

        def log_message(self, format: str, *args: object) -> None:
            """A scrape is not news."""

    try:
        server = HTTPServer(("127.0.0.1", port), Handler)
    except OSError as error:
        raise MotefuseError(
            f"Cannot serve metrics on port {port}: {error.strerror}. Choose another."
        ) from error
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
