"""The web page in Chromium, with 1,000 clusters: its first screen, its delay, and its cost to the head."""

import json
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path

import psutil
from selenium.webdriver import Chrome

from browser import chromium
from hand_network import hand_network
from head import Driver, cpu_seconds
from measuring import MOTEFUSE, figure, require_programs, show, wait_until_connected
from motefuse.bundle import Bundle
from motefuse.head.refresh import REFRESH_SECONDS
from motefuse.mqtt import topics
from motefuse_deploy.local.mosquitto import Broker, loopback_broker
from motefuse_deploy.local.processes import running
from motefuse_deploy.web_demo.cold_room import NODES
from motefuse_deploy.web_demo.past import write_past

CLUSTERS = [f"c{number}" for number in range(1000)]
CHANNELS = {channel: node for node, own in NODES.items() for channel in own}
PAGES, CHARTED_CLUSTERS, CHANGES, OPENINGS = 20, 2, 12, 3
PAGES_IN_A_BROWSER = 5  # it makes at most six connections to one server
NORMAL, PAST_THE_LIMIT = b"7", b"60"
# It runs before the page's own script, and notes when each new headline has been painted.
WATCH_THE_HEADLINE = """
window.painted = [];
let last = null;
new MutationObserver(() => {
  const level = document.querySelector(".headline")?.classList[1];
  if (level !== last) requestAnimationFrame(() => setTimeout(() => painted.push([level, Date.now() / 1000])));
  last = level;
}).observe(document, { subtree: true, childList: true, attributes: true });
"""


@contextmanager
def clear_site(broker: Broker, folder: Path) -> Iterator[int]:
    """Run a head whose clusters are all clear, and yield its process id."""
    bundle = Bundle.of(hand_network(CHANNELS, heartbeat_ticks=7200))
    bundle.save(folder / "site.mfb")
    write_past(folder / "state", bundle, CLUSTERS[:CHARTED_CLUSTERS])
    command = [*MOTEFUSE, "run", folder / "site.mfb", "--broker", broker.url, "--state-dir", folder / "state"]
    with running("the head", command + [f"--cluster={one}" for one in CLUSTERS], folder / "head.log") as head:
        wait_until_connected(head)
        driver = Driver(broker, topics.status("+"))
        for cluster in CLUSTERS:
            for channel in CHANNELS:
                driver.client.publish(topics.reading(cluster, channel), NORMAL)
        for _ in CLUSTERS:
            while json.loads(driver.heard.get(timeout=60))["missing"]:
                pass
        driver.client.disconnect()
        yield head.process.pid


@contextmanager
def web_server(broker: Broker, folder: Path) -> Iterator[tuple[str, int]]:
    command = [*MOTEFUSE, "web", "--broker", broker.url, "--port", "0"]
    with running("the web server", command, folder / "web.log") as server:
        yield server.process.stdout.readline().split()[-1].decode(), server.process.pid


def painted_at(browser: Chrome, level: str) -> float:
    """Wait until the headline has this level, and return when it was painted, in seconds since 1970."""
    deadline = time.monotonic() + 60
    while not (last := browser.execute_script("return painted.at(-1)")) or last[0] != level:
        if time.monotonic() > deadline:
            sys.exit(f"The headline never became {level}. It is {last}.")
        time.sleep(0.1)
    return last[1]


def opening_seconds(browser: Chrome, url: str) -> float:
    """Until the page says that all is right, which it does only once it has every cluster."""
    browser.get("about:blank")
    started = time.time()
    browser.get(url)
    seconds = painted_at(browser, "clear") - started
    if f"{len(CLUSTERS):,} clusters" not in (said := browser.execute_script("return summary.innerText")):
        sys.exit(f"The first screen lacks clusters: {said}")
    return seconds


def delays_seconds(browser: Chrome, broker: Broker) -> Iterator[float]:
    """From the time in each change of a decision, until the page has painted it."""
    driver = Driver(broker, topics.decision(CLUSTERS[-1]))
    for level, reading in [("alarm", PAST_THE_LIMIT), ("clear", NORMAL)] * (CHANGES // 2):
        while not driver.heard.empty():
            driver.heard.get()
        driver.exchange(topics.reading(CLUSTERS[-1], "air"), reading, f'"decision":"{level}"'.encode())
        decided = datetime.fromisoformat(json.loads(driver.last)["time"]).timestamp()
        yield painted_at(browser, level) - decided
        driver.client.publish(topics.request(CLUSTERS[-1], "acknowledge"), b"")
        time.sleep(0.3)
    driver.client.disconnect()


def open_pages(browsers: ExitStack, url: str) -> None:
    """Every other page shows charts. Each is in a window of its own, as a hidden page leaves the server."""
    for number in range(PAGES):
        if number % PAGES_IN_A_BROWSER == 0:
            browser = browsers.enter_context(chromium())
        else:
            browser.switch_to.new_window("window")
        browser.get(url + (f"#/{CLUSTERS[number // 2 % CHARTED_CLUSTERS]}/history" if number % 2 else ""))


def core_percent(pid: int) -> float:
    """Over one whole round of the head's refreshes."""
    return 100 * cpu_seconds(pid, lambda: time.sleep(REFRESH_SECONDS)) / REFRESH_SECONDS


def main() -> None:
    require_programs("chromedriver")
    with (
        tempfile.TemporaryDirectory() as folder,
        loopback_broker() as broker,
        clear_site(broker, Path(folder)) as head_pid,
        chromium() as browser,
    ):
        browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": WATCH_THE_HEADLINE})
        alone_percent = core_percent(head_pid)
        with web_server(broker, Path(folder)) as (url, web_pid), ExitStack() as browsers:
            first = opening_seconds(browser, url)
            later = max(opening_seconds(browser, url) for _ in range(OPENINGS))
            delay = max(delays_seconds(browser, broker))
            browser.get("about:blank")
            open_pages(browsers, url)
            web = psutil.Process(web_pid)
            web.cpu_percent()
            head_percent, web_percent = core_percent(head_pid), web.cpu_percent()
            port = int(url.rstrip("/").rpartition(":")[2])
            if (streams := sum(one.laddr.port == port for one in web.net_connections() if one.raddr)) < PAGES:
                sys.exit(f"Only {streams} pages stayed open.")
            megabytes = web.memory_info().rss / 2**20
    show(
        [
            figure("s to the first screen, as the server connects to the broker", first, most=2),
            figure(f"s to the first screen after that, slowest of {OPENINGS}", later, most=2),
            figure(f"s from a decision to the screen, slowest of {CHANGES}", delay, most=0.5),
            figure("% of a core for the head just after its start, with no web server", alone_percent),
            figure(f"% of a core for the head in all, with {PAGES} pages open", head_percent, most=1),
            figure("% of a core for the web server, with them open", web_percent),
            figure("MB for the web server", megabytes),
        ]
    )


if __name__ == "__main__":
    main()
