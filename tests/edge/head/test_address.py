import pytest

from motefuse.errors import MotefuseError
from motefuse.mqtt.address import Address, parse_address


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("mqtt://pi.local", Address("pi.local", 1883)),
        ("mqtt://[::1]:1884/", Address("::1", 1884)),
        ("mqtts://me%40home@pi", Address("pi", 8883, True, "me@home", "hunter2")),
    ],
)
def test_a_url_gives_host_port_and_user_and_the_environment_the_password(url, address, monkeypatch):
    monkeypatch.setenv("MOTEFUSE_PASSWORD", "hunter2")
    assert parse_address(url) == address
    assert "hunter2" not in f"{address} {address!r}"


@pytest.mark.parametrize(
    "url",
    [
        "",
        "pi:1883",
        "http://pi",
        "mqtt://",
        "mqtt://a..b",
        "mqtt://pi:99999",
        "mqtt://me:hunter2",
        "mqtt://me:hunter2@pi",
    ],
)
def test_a_wrong_url_is_refused_without_being_repeated(url):
    with pytest.raises(MotefuseError, match=r"mqtt://HOST|MOTEFUSE_PASSWORD") as refusal:
        parse_address(url)
    assert "hunter2" not in str(refusal.value)
