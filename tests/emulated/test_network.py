"""Finding and reaching the broker through lwIP, and the radio's power."""

from itertools import pairwise
from pathlib import Path

import msgspec
import pytest

from emulated.plain_node import FULL_RING, NAME, write_site
from emulated.rig import DS18B20_PIN, WIFI, WIFI_PASSWORD
from motefuse.rules import Rule, node_rules
from motefuse.site.schema import Channel, Site
from motefuse_deploy.local.mosquitto import Broker
from ports import reserved_port


def first_of(board, kind, after=-1, **fields):
    """Wait for an event, but only for a minute of the board's time, and not through a watchdog's reset."""
    deadline = board.now() + 60
    while not (found := board.seen(kind, after, **fields)):
        assert board.run_for(1)["time"] < deadline and not board.seen("reset", cause="watchdog")
    return found[0]


@pytest.mark.parametrize("name", [NAME, "raspberrypi.local"])
def test_a_node_outlasts_an_outage_of_dns_and_then_needs_it_no_more(broker, power_on, node_files, name):
    write_site()
    board = power_on(broker, node_files(broker, "n", "--site", "site.toml", host=name), dns=False, speed=50)
    first_of(board, "console", text=f"The broker's name {name} was not found.")
    board.set(dns=True)
    first_of(board, "sent")
    board.run_for(2)
    board.set(dns=False)
    board.cut_power()
    first_of(board, "sent", after=board.wait_for("boot", count=2)["time"])


def test_a_sleeping_node_powers_its_radio_down_and_up_again(broker, power_on, node_files):
    write_site(settings="period_seconds = 10\ngrace_ticks = 3\n[nodes.n]\nsleep = true")
    board = power_on(broker, node_files(broker, "n", "--site", "site.toml"), usb=False, speed=50)
    off = first_of(board, "radio", on=False)
    off_again = first_of(board, "radio", after=off["time"], on=False)
    assert board.seen("sent")[0]["time"] < off["time"] < board.seen("sent", off["time"])[0]["time"]
    assert board.seen("radio", off["time"], on=True)[0]["time"] < off_again["time"]


def test_a_link_that_fails_in_an_upload_does_not_block_the_next_connection(broker, power_on, node_files):
    (name,) = write_site()
    channels = {name: Channel(node="n", resolution=0.01)}
    site = Site(period_seconds=1, heartbeat_ticks=60, recorder_ticks=4000, upload_ticks=8, channels=channels)
    rules = msgspec.json.encode(node_rules(site, [Rule()])["n"])
    files = node_files(broker, "n", "--site", "site.toml") | {"rules.json": rules, "boot.py": FULL_RING}
    board = power_on(broker, files, speed=20)
    board.set(at=9, frames_lost=True)
    failed = first_of(board, "console", text="did not answer")["time"]
    assert sum(event["bytes"] for event in board.seen("sent")) in range(1, 1000)
    board.set(frames_lost=False)
    again = first_of(board, "connect", after=failed)["time"]
    board.run_until(again + 3)
    assert sum(event["bytes"] for event in board.seen("sent", again) if event["time"] < again + 3) > 16_000


def test_each_reason_for_not_reaching_the_broker_is_told_apart(tls_brokers, power_on, node_files):
    _, secure = tls_brokers
    write_site()
    files = node_files(
        secure, "n", "--site", "site.toml", "--ca", "ca.pem", host="other.test", scheme="mqtts"
    )
    for networks, sentence in ({}, "was not found."), ({WIFI: "other"}, "refused the password."):
        board = power_on(secure, files, networks=networks, speed=50)
        first_of(board, "console", text=f"The Wi-Fi network {WIFI} {sentence}")
        board.cut_power(off_seconds=1000)
    board = power_on(secure, files, speed=50)
    first_of(board, "console", text="refused the broker's certificate")
    board.cut_power(off_seconds=1000)
    elsewhere = Broker(reserved_port(), secure.pid)  # so the access point refuses the broker's port
    first_of(power_on(elsewhere, files, speed=50), "console", text="The broker refused the connection.")


def test_a_node_moves_to_another_network_keeps_ticking_and_prefers_it_after_a_power_cut(
    broker, power_on, node_files
):
    sensor = f'sensor = {{ driver = "ds18b20", pin = {DS18B20_PIN} }}'
    Path("site.toml").write_text(f'period_seconds = 5\n[channels.t]\nnode = "n"\n{sensor}')
    Path("secrets.toml").write_text('wifi_passwords = { shed = "other" }')
    files = node_files(broker, "n", "--site", "site.toml", "--wifi", "shed", "--secrets", "secrets.toml")
    both = {WIFI: WIFI_PASSWORD, "shed": "other"}
    board = power_on(broker, files, networks=both, speed=50)
    first_of(board, "sent")
    board.set(networks={"shed": "other"})
    first_of(board, "sent", after=first_of(board, "join", name="shed")["time"])
    board.run_for(2)
    ticks = [event["time"] for event in board.seen("ds18b20")]
    assert max(later - earlier for earlier, later in pairwise(ticks)) < 5.2
    board.set(networks=both)
    board.cut_power()
    first_of(board, "sent", after=board.wait_for("boot", count=2)["time"])
    assert [event["name"] for event in board.seen("join")] == [WIFI, "shed", "shed"]
