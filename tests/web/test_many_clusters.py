"""A site of 1,000 clusters, on a server that asks for no login."""

import time

import pytest

from motefuse_deploy.local.mosquitto import HOST, loopback_broker
from ports import reserved_port
from subscriber import Subscriber, wait_until
from web.cold_room import command, wait_for_server
from web.site_page import SitePage

SITE = """
period_seconds = 1
heartbeat_ticks = 600

[channels.temperature]
unit = "°C"
alarm_above = 8
"""
ROOMS = [f"room-{number}" for number in range(1000)]


@pytest.fixture(scope="session")
def crowded(tmp_path_factory):
    """All are clear, but for room-700, which is in alarm, and room-80, which has had no reading."""
    folder, port = tmp_path_factory.mktemp("crowded"), reserved_port()
    (folder / "site.toml").write_text(SITE, "utf-8")
    head = ("run", "--site", folder / "site.toml", "--state-dir", folder / "state")
    with (
        loopback_broker() as broker,
        command(folder / "head.log", *head, "--broker", broker.url, *(f"--cluster={one}" for one in ROOMS)),
        command(folder / "web.log", "web", "--broker", broker.url, "--port", port) as server,
        Subscriber(broker, "unused") as feeder,
    ):
        wait_until(lambda: "is connected" in (folder / "head.log").read_text())
        wait_for_server(server)
        for room in set(ROOMS) - {"room-80"}:
            feeder.publish(f"motefuse/{room}/reading/temperature", "12" if room == "room-700" else "4")
        yield f"http://{HOST}:{port}/", feeder


def test_the_worst_come_first_and_any_can_be_found(browser, size, crowded):
    page = SitePage(browser, size)
    url, _ = crowded
    browser.get(url)
    page.sees("1 cluster in alarm, 1 cluster unknown, 998 clusters clear.", "#summary")
    assert page.texts(".cluster h2")[:5] == ["room-700", "room-80", "room-0", "room-1", "room-2"]
    page.check_screen("first-crowded")
    page.tap("Show more")
    page.sees("the first 60 of 1,000")
    page.find("[type=search]").send_keys("M-999")
    assert page.texts(".cluster h2") == ["room-999"]
    page.press(".cluster")
    page.sees("room-999", "h1")
    browser.back()
    page.sees("1 cluster in alarm", "#summary")
    assert page.texts(".cluster h2") == ["room-999"]
    assert page.faults() == []


def test_sparse_readings_are_dots_that_can_be_read_off(browser, size, crowded):
    page, (url, feeder) = SitePage(browser, size), crowded
    room, start = f"room-{size[0] // 2}", int(time.time())
    browser.get(f"{url}#/{room}")
    for reading in ("5", "6"):
        feeder.publish(f"motefuse/{room}/reading/temperature", reading)
        time.sleep(1.5)  # over a tick, and many of the chart's buckets
    page.run("location.hash = arguments[0]", f"#/{room}/history/{start - 1}-{int(time.time()) + 1}")
    page.sees("highest 6 °C", ".chart")
    assert page.path("dots").count("M") >= 2 and page.path("lines") == ""
    page.drag(0.99, 0.99)
    page.sees("6 °C, ", ".read-off")
    page.check_screen("history-sparse")
