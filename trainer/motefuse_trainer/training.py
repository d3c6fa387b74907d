"""Training: validate each recipe, choose one, and fit it to everything."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from motefuse.bundle import Bundle
from motefuse.errors import MotefuseError, suggest
from motefuse.site import Site
from motefuse_trainer.choice import choose, held_out_tally
from motefuse_trainer.goal import Goal
from motefuse_trainer.labels import find_classes
from motefuse_trainer.logistic import fit as logistic
from motefuse_trainer.logs.log import Log
from motefuse_trainer.recipe import Job, Recipe
from motefuse_trainer.scoring import Score
from motefuse_trainer.settle import settle_site
from motefuse_trainer.study import Study
from motefuse_trainer.validation import Candidate, Trials, validate

METHODS: dict[str, Callable[[Job], list[Recipe]]] = {
    "logistic": logistic.recipes,
}


@dataclass(frozen=True, eq=False)
class Training:
    bundle: Bundle
    chosen: Candidate
    trials: Trials
    held_out: Score | None  # on data used neither to fit nor to choose; None with a single event


def train_on_logs(
    logs: Sequence[Log],
    site: Site | None,
    model: str,
    goal: Goal,
    alarms: Sequence[str],
    seed: int,
    progress: Callable[[str], None],
) -> Training:
    if model != "auto" and model not in METHODS:
        raise MotefuseError(f"There is no model called {model!r}. {suggest(model, ['auto', *METHODS])}")
    classes = find_classes(logs, alarms)
    site = settle_site(logs, site)
    job = Job(Study.of(logs, site, classes), goal, seed)
    recipes = [
        recipe for name, method in METHODS.items() if model in ("auto", name) for recipe in method(job)
    ]
    trials = validate(job, recipes, progress)
    chosen = trials.candidates[choose(trials, goal, site.period_seconds)]
    progress(f"Fitting {chosen.recipe.model} to the whole log")
    held_out = Score.of(held_out_tally(trials, goal, site.period_seconds), site.period_seconds)
    return Training(Bundle.of(chosen.fit(job)), chosen, trials, held_out if trials.blocks.size else None)
