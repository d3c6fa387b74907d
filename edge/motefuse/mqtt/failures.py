"""Why a connection to the broker failed, and what the user can do about it."""

import ssl
from typing import NamedTuple

from motefuse.mqtt.address import PASSWORD_VARIABLE, Address
from motefuse.mqtt.session import NO_QOS_1, NO_RETAIN, RefusedError

# MQTT 5's reason codes.
UNSUPPORTED_VERSION = 0x84
_BAD_LOGIN, _NOT_AUTHORIZED = 0x86, 0x87
_TAKEN_OVER = 0x8E
# OpenSSL's codes for a certificate that names another host, and another address.
_WRONG_NAME_CODES = (62, 64)

_CHECK_THE_ADDRESS = "Check the host's name, any firewall, and whether the port needs mqtt:// or mqtts://."


class Failure(NamedTuple):
    cause: str
    advice: str = ""
    is_login_refused: bool = False


NO_ANSWER = Failure("it did not answer", _CHECK_THE_ADDRESS)
CLOSED = Failure(
    "it closed the connection", "What is there does not speak MQTT in this way. A TLS port needs mqtts://."
)
DROPPED = Failure("it closed the connection", "It may have stopped, or be restarting.")
NOT_YET = Failure("it has not answered yet")
DROPPED_ON_SUBSCRIBING = Failure("it closed the connection when it was asked for a topic")
_BY_REASON = {
    NO_RETAIN: Failure(
        "it does not keep retained messages",
        "motefuse needs them for rules and decisions. In mosquitto, remove `retain_available false`.",
    ),
    NO_QOS_1: Failure(
        "it does not take messages at QoS 1",
        "motefuse needs that to know that an alarm was delivered. In mosquitto, remove `max_qos 0`.",
    ),
    _TAKEN_OVER: Failure(
        "another head with the same name, or some other client, took over this client id",
        "Stop it, or give it its own --name and clusters.",
    ),
}


def of_error(error: OSError) -> Failure:
    cause = (error.strerror or str(error)).rstrip(".")
    if isinstance(error, ssl.SSLCertVerificationError):
        if error.verify_code in _WRONG_NAME_CODES:
            return Failure(
                cause,
                "Its certificate is for other names. Use one of those, or provision again with this --host.",
            )
        return Failure(
            cause, "Its certificate is not trusted. Give its authority with --ca, such as provision's ca.pem."
        )
    if isinstance(error, ConnectionRefusedError):
        return Failure(
            cause,
            "No broker is listening there. Start it, and check the port. mosquitto 2 listens on loopback "
            "only, unless its configuration has a `listener` line.",
        )
    return Failure(cause, f"No broker answers there. {_CHECK_THE_ADDRESS}")


def of_refusal(error: RefusedError, address: Address) -> Failure:
    if error.code in _BY_REASON:
        return _BY_REASON[error.code]
    if error.code in (_BAD_LOGIN, _NOT_AUTHORIZED):
        who = (
            f"the user {address.user!r} or its password"
            if address.user
            else "a client with no user and password"
        )
        return Failure(
            f"it refused {who} ({error})",
            f"Give the user in the URL, as in mqtt://USER@HOST, and its password in {PASSWORD_VARIABLE}.",
            is_login_refused=True,
        )
    return Failure(f"it gave the reason '{error}'", "The broker's own log may say more.")
