"""The report, in headless Chromium."""

import os
import shutil

import polars as pl
import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By

import motefuse_trainer as trainer
from command import motefuse
from motefuse_trainer.report.battery_and_ramps import slowest_ramp
from motefuse_trainer.research import simulate
from trained import water_bundle

MARKUP = "</script><img src=x onerror=document.title='run'>{{7*7}}"


@pytest.fixture(scope="module")
def browser():
    if not (driver := shutil.which("chromedriver")):
        pytest.skip("Chromium and chromedriver are not installed")
    options = webdriver.ChromeOptions()
    for flag in ["--headless", "--window-size=1200,2400", "--disable-dev-shm-usage"] + ["--no-sandbox"] * (
        os.geteuid() == 0
    ):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as running:
        yield running


def opened(browser, path):
    browser.get(path.as_uri())
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    return browser.find_element(By.TAG_NAME, "body").text


def test_train_writes_a_page_in_which_names_stay_text(tmp_path, browser):
    simulate("water", rows=6000).rename({"pH": MARKUP}).write_csv(tmp_path / "log.csv")
    motefuse(
        "train", tmp_path / "log.csv", "--label", "event", "--model", "logistic", "-o", tmp_path / "site.mfb"
    )
    text = opened(browser, tmp_path / "site.report.html")
    for expected in (MARKUP, "Only 3 event(s) could be held out", "flatter", "Battery life is an estimate"):
        assert expected in text
    assert browser.find_elements(By.TAG_NAME, "img") == []


@pytest.mark.parametrize("model", ["vote", "logistic", "enn", "slstm"])
def test_evaluates_page_shows_its_scores_and_zooms(tmp_path, browser, model):
    log = simulate("water", rows=6000, seed=4)
    result = trainer.evaluate(water_bundle(model), log, "event", report=tmp_path / "page.html")
    text = opened(browser, tmp_path / "page.html")
    assert f"Events caught\n{result.caught} of 4" in text
    assert f"F1 by row\n{result.f1:.3f}" in text

    shown, timeline = browser.find_element(By.ID, "range"), browser.find_element(By.ID, "timeline")
    whole, picture = shown.text, timeline.screenshot_as_png
    assert whole == f"{log['time'][0]} to {log['time'][-1]}"
    ActionChains(browser).drag_and_drop_by_offset(timeline, 100, 0).perform()
    start, end = shown.text.split(" to ")
    assert "2025-01-02" < start < end < "2025-01-04"
    assert timeline.screenshot_as_png != picture
    browser.find_element(By.ID, "whole").click()
    assert shown.text == whole


def test_a_log_with_no_labels_gets_a_page_too(tmp_path, browser):
    trainer.train(simulate("water", rows=3000).drop("event")).write_report(tmp_path / "page.html")
    text = opened(browser, tmp_path / "page.html")
    assert "Alarms a day" in text
    assert "Trade-offs" not in text


def test_the_slowest_ramps_that_the_page_states_are_those_that_are_caught():
    flat = simulate("water", rows=9000, seed=1).drop("event").select("time", "pH")
    bundle = trainer.train(flat).bundle
    rule, channel = bundle.network.rules[0], bundle.network.site.channels["pH"]
    words = slowest_ramp(rule, channel, 60).split()
    hourly, daily = (float(words[at + 1]) for at, word in enumerate(words) if word == "than")

    def first_alarm_day(a_day, days):
        minutes = pl.int_range(days * 1440)
        ramp = pl.select(
            time=minutes * 60, pH=7.8 + minutes * a_day / 1440 + minutes % 2 * channel.resolution
        )
        alarms = (trainer.predict(bundle, ramp)["decision"] == "alarm").arg_true()
        return alarms[0] / 1440 if len(alarms) else None

    assert first_alarm_day(daily * 0.8, 200) is None
    assert first_alarm_day(daily * 1.3, 200) is not None
    guard_days = rule.guard_width * channel.resolution / (24 * hourly)
    assert first_alarm_day(24 * hourly * 1.5, 3) < guard_days / 1.5
    assert first_alarm_day(24 * hourly * 0.6, 10) >= guard_days / 0.6
