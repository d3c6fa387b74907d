"""Who a node is and where its broker is. What it senses and reports comes with its rules."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ROOT_TOPIC = "motefuse"
REPORT, STATUS, RULES = "report", "status", "rules"
ONLINE, OFFLINE = b"online", b"offline"


def node_topic(cluster: str, node: str, leaf: str) -> str:
    return f"{ROOT_TOPIC}/{cluster}/node/{node}/{leaf}"


class Config:
    def __init__(
        self,
        node: str,
        broker: "tuple[Any, ...]",
        cluster: str = "main",
        user: "str | None" = None,
        password: "str | None" = None,
        keepalive_seconds: int = 60,
        max_packet_bytes: int = 16_384,
    ) -> None:
        self.node = node
        self.broker = broker  # an entry from `socket.getaddrinfo`, which blocks and so is not called again
        self.cluster = cluster
        self.user = user
        self.password = password
        self.keepalive_seconds = (
            keepalive_seconds  # the last will follows 1.5 of these in silence; 0 is never
        )
        self.max_packet_bytes = max_packet_bytes  # rules take about 170 bytes a channel

    def topic(self, leaf: str) -> bytes:
        return node_topic(self.cluster, self.node, leaf).encode()
