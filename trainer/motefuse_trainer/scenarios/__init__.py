"""Seeded simulations that produce ordinary logs."""

import inspect
from collections.abc import Callable

import polars as pl

from motefuse.errors import MotefuseError, suggest
from motefuse_trainer.logs.table import check_size
from motefuse_trainer.scenarios import fire, gaussian, target, water

SCENARIOS: dict[str, Callable[..., pl.DataFrame]] = {
    "water": water.water,
    "fire": fire.fire,
    "gaussian": gaussian.gaussian,
    "target": target.target,
}


def simulate(scenario: str, **settings: float) -> pl.DataFrame:
    """Return a simulated log, with a `time` column, the channels, and an `event` label.

    Args:
        scenario: "water", "fire", "gaussian" or "target".
        **settings: Every scenario takes `rows` and `seed`. gaussian and target also take `sensors`, and
            target takes `power`, `fewest_reporting` and `bits`.

    Example:
        >>> from motefuse_trainer.research import simulate
        >>> simulate("gaussian", rows=100, sensors=2).columns
        ['time', 's1', 's2', 'event']
    """
    if scenario not in SCENARIOS:
        raise MotefuseError(f"There is no scenario called {scenario!r}. {suggest(scenario, SCENARIOS)}")
    defaults = {name: one.default for name, one in inspect.signature(SCENARIOS[scenario]).parameters.items()}
    if strange := settings.keys() - defaults.keys():
        raise MotefuseError(
            f"The {scenario} scenario has no setting {min(strange)!r}. {suggest('', defaults)}"
        )
    sizes = defaults | settings
    check_size(f"The {scenario} scenario", int(sizes["rows"]), int(sizes.get("sensors", 1)))
    return SCENARIOS[scenario](**settings)
