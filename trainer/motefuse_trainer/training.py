"""Training: validate each recipe, choose one, and fit it to everything."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace

from threadpoolctl import threadpool_limits

from motefuse.durations import duration
from motefuse.errors import MotefuseError, suggest
from motefuse.models import MODELS
from motefuse.network import Classes
from motefuse.origin import Origin
from motefuse.site.schema import Site
from motefuse_trainer.dataset.classes import find_classes
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.dataset.infer_site import infer_site, infer_site_without_logs
from motefuse_trainer.exporting.bundling import make_bundle
from motefuse_trainer.fitting.drift_profile import fit_drift_profile
from motefuse_trainer.fitting.goal import Goal, parse_rate
from motefuse_trainer.fitting.message_budget import site_within_budget
from motefuse_trainer.fitting.safety_checks import require_readings
from motefuse_trainer.fitting.site_policy import with_site_policy
from motefuse_trainer.logs.log import Log
from motefuse_trainer.models.enn import fit as enn
from motefuse_trainer.models.job import Job, Recipe, Settings
from motefuse_trainer.models.logistic import fit as logistic
from motefuse_trainer.models.novelty import fit as novelty
from motefuse_trainer.models.novelty.unlabelled import fit_unlabelled, unusual_episodes
from motefuse_trainer.models.slstm import fit as slstm
from motefuse_trainer.models.vote import fit as vote
from motefuse_trainer.progress import Say
from motefuse_trainer.replay.metrics import Score
from motefuse_trainer.selection.candidates import apply_policy_and_budget
from motefuse_trainer.selection.cross_validation import Trials, validate
from motefuse_trainer.selection.select import choose, f1_error, held_out_tallies, operating_points
from motefuse_trainer.training_result import Contender, Training

METHODS: dict[str, Callable[[Job], list[Recipe]]] = {
    "vote": lambda job: vote.recipes(job) + novelty.recipes(job),
    "logistic": logistic.recipes,
    "enn": enn.recipes,
    "slstm": slstm.recipes,
}


@dataclass(frozen=True)
class Choices:
    """`train`'s flags, which a bundle records."""

    model: str = "auto"
    false_alarms: str | None = None
    miss_cost: float | None = None
    messages: str | None = None
    alarms: tuple[str, ...] = ()
    fusion: str = "auto"
    hidden: int = 32
    horizon_ticks: int = 0
    seed: int = 0
    labelled: bool = False

    def __post_init__(self) -> None:
        _ = self.goal, self.settings  # so that a wrong flag is refused before any log is read

    @property
    def goal(self) -> Goal:
        return Goal(parse_rate(self.false_alarms), self.miss_cost, parse_rate(self.messages))

    @property
    def settings(self) -> Settings:
        return Settings(self.seed, self.fusion, self.hidden, self.horizon_ticks)


def train_on(logs: Sequence[Log], site: Site, choices: Choices, say: Say, progress: Say) -> Training:
    choices = replace(choices, labelled=logs[0].labels is not None)
    # The products here are too small for BLAS's threads, which would only spin and change the rounding.
    with threadpool_limits(1, "blas"):
        if choices.labelled:
            training = _train_with_labels(logs, site, choices, say, progress)
        else:
            training = _train_without_labels(logs, site, choices, say)
    return replace(training, bundle=training.bundle.with_origin(Origin(choices=asdict(choices))))


def _train_with_labels(
    logs: Sequence[Log], site: Site, choices: Choices, say: Say, progress: Say
) -> Training:
    model, goal, settings = choices.model, choices.goal, choices.settings
    if model != "auto" and model not in METHODS:
        raise MotefuseError(f"There is no model called {model!r}. {suggest(model, ['auto', *METHODS])}")
    if settings.fusion != "auto":
        if model not in ("auto", "vote"):
            raise MotefuseError(f"A fusion rule is for the vote model, not {model}.")
        model = "vote"
    classes = find_classes(logs, choices.alarms, site)
    site = site_within_budget(infer_site(logs, site), goal.messages_per_day, say)
    job = Job(Dataset.of(logs, site, classes, settings.horizon_ticks), goal, settings, progress)
    if not (job.dataset.event.any() and job.dataset.normal.any()):
        raise MotefuseError(
            "The recordings need both events and normal time. Mark events with `motefuse label real` or "
            "`missed`, and the time around them with `motefuse label quiet START END`. `--ignore label` "
            "trains with no labels."
            if logs[0].site
            else "The label has one class once rows are excluded and put on ticks. Training needs two."
        )
    _check_channels(job.dataset, say)
    # Bits tell neither graded classes apart nor a confirming channel's level.
    needs_values = len(site.classes) > 2 or bool(site.level_channels())
    names = (
        [name for name in METHODS if MODELS[name].takes_values or not needs_values]
        if model == "auto"
        else [model]
    )
    recipes = [recipe for name in names for recipe in METHODS[name](job)]
    trials = validate(job, sorted(recipes, key=lambda recipe: not recipe.robust))
    position = choose(trials, goal)
    chosen = trials.candidates[position]
    progress(f"Fitting {chosen.recipe.model} to the whole log")
    network = chosen.fit(job)
    bundle = make_bundle(
        replace(network, horizon_ticks=settings.horizon_ticks, habits=fit_drift_profile(network, job.dataset))
    )
    if not trials.blocks.size:
        return Training(bundle, chosen.recipe.family, logs)
    tallies = held_out_tallies(trials, goal)
    held_out = Score.of(tallies.sum(axis=0), site.period_seconds)
    return Training(
        bundle, chosen.recipe.family, logs, _contenders(trials, goal, position), held_out, f1_error(tallies)
    )


def _check_channels(dataset: Dataset, say: Say) -> None:
    require_readings(dataset)
    if held := [name for name, channel in dataset.site.channels.items() if channel.on_change]:
        say(
            f"Taking {', '.join(held)} as logged only on change, so silence counts as no change for up to "
            f"{duration(dataset.site.dead_node_seconds())}. A site file's on_change and timeout_seconds say "
            "otherwise."
        )


def _contenders(trials: Trials, goal: Goal, chosen: int) -> list[Contender]:
    """The chosen one, and the best of each model."""

    def contender(position: int) -> Contender:
        recipe = trials.candidates[position].recipe
        return Contender(
            recipe.model, recipe.family, Score.of(trials.tallies[position].sum(axis=0), trials.period_seconds)
        )

    first, best = contender(chosen), dict[str, Contender]()
    for other in sorted(map(contender, operating_points(trials, goal)), key=lambda each: -each.score.f1):
        if other.family != first.family:
            best.setdefault(other.model, other)
    return [first, *best.values()]


def _train_without_labels(logs: Sequence[Log], site: Site, choices: Choices, say: Say) -> Training:
    model, goal, settings = choices.model, choices.goal, choices.settings
    if model not in ("auto", "vote") or goal.miss_cost or settings.horizon_ticks:
        wanted = (
            "A miss cost"
            if goal.miss_cost
            else "A horizon"
            if settings.horizon_ticks
            else f"The {model} model"
        )
        raise MotefuseError(f"{wanted} needs labelled events. Add --label or --events.")
    site = site_within_budget(infer_site(logs, site), goal.messages_per_day, say)
    job = Job(Dataset.of(logs, site, Classes()), goal, settings)
    _check_channels(job.dataset, say)
    network = apply_policy_and_budget(fit_unlabelled(job, say), job)
    network = replace(network, habits=fit_drift_profile(network, job.dataset))
    rate = 7 * (goal.false_alarms_per_day or novelty.USUAL_RATE)
    family = f"no labels, {rate:.3g} false alarm(s) a week"
    return Training(make_bundle(network), family, logs, episodes=unusual_episodes(network, job.dataset, logs))


def train_without_logs(site: Site, model: str, alarms: Sequence[str]) -> Training:
    if model not in ("auto", "enn") or not any(one.intervals for one in site.classes.values()):
        raise MotefuseError("Give a log to train on. Only enn can do without, from intervals in a site file.")
    network = enn.from_intervals(infer_site_without_logs(site), find_classes([], alarms, site))
    return Training(make_bundle(with_site_policy(network)), "the site's intervals")
