"""Training: cross-validate each recipe, choose one, and fit it to the whole dataset."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np
from msgspec import structs
from threadpoolctl import threadpool_limits

from motefuse.bundle import Bundle
from motefuse.changes.detector import on_site
from motefuse.durations import duration
from motefuse.errors import MotefuseError, suggest
from motefuse.models import model_class
from motefuse.models.slstm import MAX_HIDDEN
from motefuse.models.training_options import AUTO, TrainingOptions
from motefuse.network import Classes, Network
from motefuse.origin import Origin
from motefuse.rules import check_boards
from motefuse.site.schema import Site
from motefuse_trainer.dataset.classes import find_classes
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.dataset.infer_site import infer_site, infer_site_without_logs
from motefuse_trainer.dataset.new_channels import needed_ticks, too_new_channels, without_channels
from motefuse_trainer.dataset.relations import with_relations
from motefuse_trainer.evaluation import LabelledLog, explain_results, explained_replays
from motefuse_trainer.exporting.bundling import make_bundle
from motefuse_trainer.fitting.airtime_budget import check_packets, has_room, with_airtime_heartbeats
from motefuse_trainer.fitting.drift_profile import fit_drift_profile
from motefuse_trainer.fitting.goal import Goal
from motefuse_trainer.fitting.message_budget import site_within_budget
from motefuse_trainer.fitting.safety_checks import require_readings
from motefuse_trainer.fitting.site_policy import with_site_policy
from motefuse_trainer.logs.log import Log
from motefuse_trainer.models.evidence.episodes import unusual_episodes
from motefuse_trainer.models.evidence.false_alarms import USUAL_RATE
from motefuse_trainer.models.job import Job
from motefuse_trainer.models.registry import DEFAULT_MODEL, TRAINERS
from motefuse_trainer.progress import VALIDATION_SHARE, OnMessage, Step
from motefuse_trainer.replay.metrics import Score
from motefuse_trainer.report.traces import Decided
from motefuse_trainer.selection.candidates import apply_policy_and_budget
from motefuse_trainer.selection.cross_validation import (
    Trials,
    try_in_sample,
    validate,
    validate_simple_threshold,
)
from motefuse_trainer.selection.held_out import held_out_score
from motefuse_trainer.selection.select import choose, mcc_error
from motefuse_trainer.training_result import Contender, Training


def check_options(options: TrainingOptions) -> None:
    """Refuse options that no log could make valid."""
    Goal.of(options)
    if not 1 <= options.hidden <= MAX_HIDDEN:
        raise MotefuseError(f"An LSTM has from 1 to {MAX_HIDDEN} hidden units, not {options.hidden}.")
    if options.horizon_ticks < 0 or options.seed < 0:
        raise MotefuseError("The horizon and the seed cannot be negative.")


def train_on(
    logs: Sequence[Log], site: Site, options: TrainingOptions, on_note: OnMessage, progress: OnMessage
) -> Training:
    labelled = logs[0].labels is not None
    # The matrices here are too small for BLAS's threads, which would only waste time and change the rounding.
    with threadpool_limits(1, "blas"):
        if labelled:
            training = _train_with_labels(logs, site, options, on_note, progress)
        else:
            training = _train_without_labels(logs, site, options, on_note)
    origin = Origin(choices=asdict(options) | {"labelled": labelled})
    network = training.bundle.network
    laid_out = [LabelledLog.of(log, network) for log in logs]
    results = explained_replays(network, laid_out, for_report=True)
    in_sample = explain_results(network, laid_out, results)
    return replace(
        training,
        bundle=training.bundle.with_origin(origin),
        in_sample=in_sample,
        goal=Goal.of(options),
        _decided=list(map(Decided.of, results)),
    )


def _models_to_try(options: TrainingOptions, site: Site) -> list[str]:
    model = options.model
    if model != AUTO and model not in TRAINERS:
        raise MotefuseError(f"There is no model called {model!r}. {suggest(model, [AUTO, *TRAINERS])}")
    if options.fusion != AUTO:
        able = [name for name, trainer in TRAINERS.items() if trainer.takes_fusion_rule]
        if model not in (AUTO, *able):
            raise MotefuseError(f"A fusion rule is for the {' or '.join(able)} model, not {model}.")
        return able if model == AUTO else [model]
    if model != AUTO:
        return [model]
    # Evidence can neither separate more than two classes nor carry a confirming channel's level.
    if len(site.classes) > 2 or site.level_channels():
        return [name for name in TRAINERS if model_class(name).separates_classes]
    return [DEFAULT_MODEL]


def _train_with_labels(
    logs: Sequence[Log], site: Site, options: TrainingOptions, on_note: OnMessage, progress: OnMessage
) -> Training:
    models, goal = _models_to_try(options, site), Goal.of(options)
    classes = find_classes(logs, options.alarms, site)
    site = site_within_budget(infer_site(logs, site, on_note), goal.messages_per_day, on_note)
    dataset = _learnable(Dataset.of(logs, site, classes, options.horizon_ticks), models, on_note)
    job = Job(dataset, options, progress)
    if not (job.dataset.event.any() and job.dataset.normal.any()):
        raise MotefuseError(
            "The recordings need both events and normal time. Mark events with `motefuse label real` or "
            "`missed`, and the time around them with `motefuse label quiet START END`. `--ignore label` "
            "trains with no labels."
            if logs[0].site
            else "The label has one class once rows are excluded and put on ticks. Training needs two."
        )
    _check_channels(job.dataset, on_note)
    recipes = [recipe for name in models for recipe in TRAINERS[name].recipes(job)]
    trials = validate(job, recipes)
    is_validated = bool(trials.blocks.size)
    if not is_validated and (goal.false_alarms_per_day or goal.miss_cost):
        trials = try_in_sample(job, recipes)
    position = choose(trials, goal)
    chosen = trials.candidates[position]
    progress(Step(f"Fitting {chosen.recipe.model} to the whole log", VALIDATION_SHARE))
    network = chosen.fit(job)
    habits = fit_drift_profile(network, job.dataset)
    bundle = _on_whole_site(replace(network, horizon_ticks=options.horizon_ticks, habits=habits), site)
    if not is_validated:
        return Training(bundle, chosen.recipe.family, logs)
    return Training(
        bundle,
        chosen.recipe.family,
        logs,
        _contenders(trials, goal, position),
        held_out_score(trials, goal, position),
        mcc_error(trials.tallies[position]),
        simple_threshold=validate_simple_threshold(dataset),
    )


def _learnable(dataset: Dataset, models: Sequence[str], on_note: OnMessage) -> Dataset:
    """The dataset without the channels that are too new, and with the sums that relations give."""
    value_bits = max(TRAINERS[name].value_bits(dataset) for name in models) if dataset.site.modems() else 0
    check_packets(dataset.site, value_bits)
    too_new = too_new_channels(dataset)
    for name, readings in too_new.items():
        channel, period = dataset.site.channels[name], dataset.site.period_seconds
        seen = (
            f"has only {duration(readings * period)} of normal readings"
            if readings
            else "has no normal readings yet"
        )
        role = (
            "runs on its hard limits alone"
            if channel.has_limits
            else "raises no alarm, as it has no hard limit"
        )
        on_note(
            f"Channel {name!r} {seen}, so it {role}. `retrain` takes it in once it has "
            f"{duration(needed_ticks(dataset) * period)}."
        )
    return with_relations(
        without_channels(dataset, too_new),
        on_note,
        lambda node, more_channels: has_room(dataset.site, node, value_bits, more_channels),
    )


def _on_whole_site(network: Network, site: Site) -> Bundle:
    """The bundle, in which each channel that the network was not fitted to runs on its limits alone."""
    bundle, fitted = make_bundle(network), network.site
    if site.channels.keys() <= fitted.channels.keys():
        return bundle
    whole = structs.replace(site, channels=site.channels | fitted.channels)
    grown = on_site(bundle.network, whole, fitted.channels)
    check_boards(grown.site, grown.rules)
    return bundle.with_network(grown)


def _check_channels(dataset: Dataset, on_note: OnMessage) -> None:
    require_readings(dataset)
    if held := [name for name, channel in dataset.site.channels.items() if channel.on_change]:
        on_note(
            f"Taking {', '.join(held)} as logged only on change, so silence counts as no change for up to "
            f"{duration(dataset.site.dead_node_seconds())}. To change that, set on_change and "
            "timeout_seconds in a site file."
        )


def _contenders(trials: Trials, goal: Goal, chosen: int) -> list[Contender]:
    """Return the chosen candidate, followed by each other variant at its own operating point."""
    variants = [(one.recipe.model, one.recipe.family) for one in trials.candidates]

    def contender(position: int) -> Contender:
        score = Score.of(trials.tallies[position].sum(axis=0), trials.period_seconds)
        return Contender(*variants[position], score)

    others = [
        contender(choose(trials, goal, np.flatnonzero([one == variant for one in variants])))
        for variant in dict.fromkeys(variants)
        if variant != variants[chosen]
    ]
    return [contender(chosen), *sorted(others, key=lambda other: -other.score.mcc)]


def _train_without_labels(
    logs: Sequence[Log], site: Site, options: TrainingOptions, on_note: OnMessage
) -> Training:
    goal, remedy = Goal.of(options), "needs labelled events. Add --label or --events."
    able = {name: trainer.fit_unlabelled for name, trainer in TRAINERS.items() if trainer.fit_unlabelled}
    if goal.miss_cost:
        raise MotefuseError(f"A miss cost {remedy}")
    if options.horizon_ticks:
        raise MotefuseError(f"A horizon {remedy}")
    if options.model not in (AUTO, *able):
        raise MotefuseError(f"The {options.model} model {remedy}")
    model = _models_to_try(options, Site())[0]
    site = site_within_budget(infer_site(logs, site, on_note), goal.messages_per_day, on_note)
    job = Job(_learnable(Dataset.of(logs, site, Classes()), [model], on_note), options)
    _check_channels(job.dataset, on_note)
    network = apply_policy_and_budget(able[model](job, on_note), job)
    network = replace(network, habits=fit_drift_profile(network, job.dataset))
    rate = 7 * (goal.false_alarms_per_day or USUAL_RATE)
    family = f"no labels, {rate:.3g} false alarm(s) a week"
    return Training(
        _on_whole_site(network, site), family, logs, episodes=unusual_episodes(network, job.dataset, logs)
    )


def train_without_logs(site: Site, options: TrainingOptions, on_note: OnMessage) -> Training:
    able = {name: trainer.fit_without_logs for name, trainer in TRAINERS.items() if trainer.fit_without_logs}
    if options.model not in (AUTO, *able) or not any(one.intervals for one in site.classes.values()):
        raise MotefuseError(
            f"Give a log to train on. Only {' or '.join(able)} can do without, from intervals in a site file."
        )
    fit = able[next(iter(able)) if options.model == AUTO else options.model]
    whole = with_airtime_heartbeats(infer_site_without_logs(site), not site.heartbeat_ticks, on_note)
    network = fit(whole, find_classes([], options.alarms, site))
    return Training(make_bundle(with_site_policy(network)), "the site's intervals")
