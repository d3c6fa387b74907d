"""Training: validate each recipe, choose one, and fit it to everything."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import polars as pl

from motefuse.bundle import Bundle
from motefuse.errors import MotefuseError, suggest
from motefuse.models import MODELS
from motefuse.network import Classes
from motefuse.site import Site
from motefuse_trainer.choice import choose, held_out_tally
from motefuse_trainer.enn import fit as enn
from motefuse_trainer.exporting.bundling import make_bundle
from motefuse_trainer.goal import Goal
from motefuse_trainer.labels import find_classes
from motefuse_trainer.logistic import fit as logistic
from motefuse_trainer.logs.log import Log
from motefuse_trainer.novelty import fit as novelty
from motefuse_trainer.novelty.unlabelled import fit_unlabelled, unusual_episodes
from motefuse_trainer.recipe import Job, Recipe, Settings
from motefuse_trainer.scoring import Score
from motefuse_trainer.settle import settle_site, settle_without_logs
from motefuse_trainer.site_policy import with_site_policy
from motefuse_trainer.slstm import fit as slstm
from motefuse_trainer.study import Study
from motefuse_trainer.validation import Trials, validate
from motefuse_trainer.vote import fit as vote

Say = Callable[[str], None]

METHODS: dict[str, Callable[[Job], list[Recipe]]] = {
    "vote": lambda job: vote.recipes(job) + novelty.recipes(job),
    "logistic": logistic.recipes,
    "enn": enn.recipes,
    "slstm": slstm.recipes,
}


@dataclass(frozen=True, eq=False)
class Training:
    bundle: Bundle
    variant: str
    trials: Trials | None = None
    held_out: Score | None = None  # on data used neither to fit nor to choose; it takes two events
    episodes: pl.DataFrame | None = None  # with no labels, the log's most unusual spans


def train_with_labels(
    logs: Sequence[Log],
    site: Site,
    model: str,
    goal: Goal,
    alarms: Sequence[str],
    settings: Settings,
    progress: Say,
) -> Training:
    if model != "auto" and model not in METHODS:
        raise MotefuseError(f"There is no model called {model!r}. {suggest(model, ['auto', *METHODS])}")
    if settings.fusion != "auto":
        if model not in ("auto", "vote"):
            raise MotefuseError(f"A fusion rule is for the vote model, not {model}.")
        model = "vote"
    classes = find_classes(logs, alarms, site)
    site = settle_site(logs, site)
    job = Job(Study.of(logs, site, classes, settings.horizon_ticks), goal, settings, progress)
    if not (job.study.event.any() and job.study.normal.any()):
        raise MotefuseError(
            "The label has one class once rows are excluded and put on ticks. Training needs two."
        )
    # Bits tell neither graded classes apart nor a confirming channel's level.
    needs_values = len(site.classes) > 2 or bool(site.level_channels())
    names = (
        [name for name in METHODS if MODELS[name].takes_values or not needs_values]
        if model == "auto"
        else [model]
    )
    recipes = [recipe for name in names for recipe in METHODS[name](job)]
    trials = validate(job, recipes)
    chosen = trials.candidates[choose(trials, goal, site.period_seconds)]
    progress(f"Fitting {chosen.recipe.model} to the whole log")
    held_out = Score.of(held_out_tally(trials, goal, site.period_seconds), site.period_seconds)
    return Training(
        make_bundle(replace(chosen.fit(job), horizon_ticks=settings.horizon_ticks)),
        chosen.recipe.variant,
        trials,
        held_out if trials.blocks.size else None,
    )


def train_without_labels(
    logs: Sequence[Log], site: Site, model: str, goal: Goal, settings: Settings, say: Say
) -> Training:
    if model not in ("auto", "vote") or goal.miss_cost or settings.horizon_ticks:
        wanted = (
            "A miss cost"
            if goal.miss_cost
            else "A horizon"
            if settings.horizon_ticks
            else f"The {model} model"
        )
        raise MotefuseError(f"{wanted} needs labelled events. Add --label or --events.")
    job = Job(Study.of(logs, settle_site(logs, site), Classes()), goal, settings)
    if not job.study.normal.any():
        raise MotefuseError("The log has no readings to train on.")
    network = with_site_policy(fit_unlabelled(job, say))
    rate = 7 * (goal.false_alarms_per_day or novelty.USUAL_RATE)
    variant = f"no labels, {rate:.3g} false alarm(s) a week"
    return Training(make_bundle(network), variant, episodes=unusual_episodes(network, job.study, logs))


def train_without_logs(site: Site, model: str, alarms: Sequence[str]) -> Training:
    if model not in ("auto", "enn") or not any(one.intervals for one in site.classes.values()):
        raise MotefuseError("Give a log to train on. Only enn can do without, from intervals in a site file.")
    network = enn.from_intervals(settle_without_logs(site), find_classes([], alarms, site))
    return Training(make_bundle(with_site_policy(network)), "the site's intervals")
