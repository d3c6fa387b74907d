"""Send one request to a head, and wait for its reply."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from motefuse.head.requests import ClusterStatus, Request
    from motefuse.mqtt.address import Address


def ask(address: "Address", cluster: str, request: "Request") -> "ClusterStatus":
    from motefuse.head.requests import ClusterStatus
    from motefuse_deploy.operating.connection import Operator

    with Operator(address, [cluster]) as operator:
        return operator.ask(cluster, request, ClusterStatus)
