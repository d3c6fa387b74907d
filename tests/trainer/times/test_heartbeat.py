"""The default heartbeat and grace follow the period, and what the user set is kept."""

import io
import tomllib

import msgspec
import numpy as np
import pytest

from motefuse.bundle import Bundle
from motefuse.codes import OFF
from motefuse.errors import MotefuseError
from motefuse.limits_bundle import limits_bundle
from motefuse.network import Classes
from motefuse.site.schema import Channel, Site
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.dataset.infer_site import infer_site
from motefuse_trainer.dataset.write_site import site_toml
from motefuse_trainer.fitting.message_budget import site_within_budget
from motefuse_trainer.fitting.safety_checks import fit_checks
from motefuse_trainer.logs.log import MICROSECONDS, Log, Series

DAY = 86_400


def site_of(period_seconds, **times):
    return Site(
        period_seconds=period_seconds, channels={"level": Channel(node="tank", alarm_above=9)}, **times
    )


def stored_site(site):
    return Bundle.read(io.BytesIO(limits_bundle(site).content()), "stored").network.site


@pytest.mark.parametrize(
    ("period_seconds", "heartbeat", "grace"),
    [(0.1, 60, 5), (120, 60, 5), (180, 40, 3), (1000, 7, 1), (3600, 2, 1), (7200, 1, 1), (DAY, 1, 1)],
)
def test_the_default_times_follow_the_period(period_seconds, heartbeat, grace):
    site = stored_site(site_of(period_seconds))
    assert (site.heartbeat_ticks, site.grace_ticks) == (heartbeat, grace)
    assert site_of(period_seconds).dead_node_seconds() == (heartbeat + grace) * period_seconds


def test_sixty_and_five_are_kept_and_stored_as_the_first_release_stored_them():
    given = site_of(DAY, heartbeat_ticks=60, grace_ticks=5)
    assert (stored_site(given).heartbeat_ticks, stored_site(given).grace_ticks) == (60, 5)
    assert b"heartbeat_ticks" not in limits_bundle(given).members["manifest.json"]
    assert b"grace_ticks" not in limits_bundle(given).members["manifest.json"]


def test_a_budget_lengthens_only_a_heartbeat_that_the_user_did_not_set():
    written = msgspec.convert(tomllib.loads(site_toml(site_of(60))), Site)
    assert site_within_budget(written, 30, print).heartbeat_ticks == 80
    assert site_within_budget(site_of(60, heartbeat_ticks=60), 30, print).heartbeat_ticks == 60
    with pytest.raises(MotefuseError, match="uses up the budget"):
        site_within_budget(site_of(60, heartbeat_ticks=60), 20, print)


def test_a_daily_log_holds_through_a_weekend_but_not_a_week_and_may_repeat_a_reading():
    days = np.array([0, 1, 2, 3, 4, 7, 8, 9, 10, 11, 18, 19, 20, 21])
    readings = np.arange(len(days)) % 2.0
    log = Log("daily", days * DAY * MICROSECONDS, {"level": Series(readings)})
    dataset = Dataset.of([log], infer_site([log]), Classes())
    assert np.flatnonzero(dataset.counts[0] == OFF).tolist() == list(range(12, 18))
    assert fit_checks(dataset)[0].flat_ticks == 60
