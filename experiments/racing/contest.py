"""Search methods, and races that each lack a part, for the same seconds on the same data."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from experiments.racing.arena import AT_ONCE, Arena
from experiments.racing.screened import Screened
from smgjax.metrics.scaling import DOT
from smgjax.research import parse
from smgjax.searching import loop
from smgjax.searching.contracts import Method, best_first
from smgjax.searching.methods import build_method
from smgjax.searching.search import ranked
from smgjax.searching.study import Study
from smgjax.searching.surrogate import fit_predictor
from smgjax.training.jobs import Candidate, Fit, Job, Trial, fit_all
from smgjax.training.population import make_fit
from smgjax.verdict.intervals import estimate

TITLES = {
    "race": "`race`",
    "es": "`es`",
    "random": "`random`",
    "unscreened": "`race` without screening or known starts",
    "unhalved": "`race` with its first round alone",
    "narrow": "`race` in the paper's language",
    "fixed": "`race` with one loss, rate and L2 strength",
    "surrogate": "`race` with the surrogate as a screen",
}
_FINAL_SEEDS = 3


class _OutOfTimeError(Exception):
    pass


def _flags(arena: Arena, variant: str) -> dict[str, Any]:
    recipe = arena.setup.recipe
    flags: dict[str, dict[str, Any]] = {
        "es": {"method": "es"},
        "random": {"method": "random"},
        "unscreened": {"screen": False, "known_starts": False},
        "unhalved": {"rounds": 1},
        "narrow": {"language": "paper"},
        "fixed": {"loss": "bpr", "rate": recipe.rate, "l2": recipe.l2},
    }
    return flags.get(variant, {})


def search(arena: Arena, variant: str, seed: int, seconds: float) -> dict[str, Any]:
    """The clock starts once all is compiled. The generation that it cuts short is lost."""
    study = arena.study(seed=seed, **_flags(arena, variant))
    setup = study.search_setup
    fit = make_fit(setup, study.development, AT_ONCE)
    losses = (setup.loss.name,) if study.config.published else study.space.losses
    fit_all(fit, [Job(dataclasses.replace(setup.candidate(DOT), loss=x), 0, 1) for x in losses])
    if variant == "surrogate":
        fit_predictor(study.spoken, [DOT, DOT], [0.0, 1.0], seed)([DOT])
    trials: list[Trial] = []
    timeline: list[tuple[float, float]] = []
    began = time.perf_counter()

    def until_deadline(jobs: Sequence[Job]) -> Iterator[tuple[int, Trial]]:
        for finished in fit(jobs):
            if timeline and time.perf_counter() - began > seconds:
                raise _OutOfTimeError
            yield finished

    with contextlib.suppress(_OutOfTimeError):
        for generation in loop.generations(_method(study, variant, until_deadline), seed):
            trials += generation.trials
            best = best_first(trials)[0].fitness or 0.0
            timeline.append((time.perf_counter() - began, best))
            if timeline[-1][0] > seconds:
                break
    return {
        "variant": variant,
        "seed": seed,
        "seconds": seconds,
        "trained": sum(trial.trained for trial in trials),
        "timeline": timeline,
        "winner": ranked(study, trials)[0].describe(),
    }


def _method(study: Study, variant: str, fit: Fit) -> Method:
    method = build_method(study, fit)
    if variant != "surrogate":
        return method
    return method._replace(proposer=Screened(method.proposer, study.spoken, study.training.seed))


def judge(arena: Arena, searches: Mapping[str, Sequence[Mapping[str, Any]]]) -> dict[str, Any]:
    """Tunes each search's winner alike, and compares it with the race's on the held-out part.

    `searches` has a list for each variant, with the same seeds in the same order.
    """
    rows, scores = {}, {}
    entrants = {
        name: [_entrant(each["winner"], hinted=name not in ("es", "random")) for each in own]
        for name, own in searches.items()
    }
    entrants["dot"] = [(DOT, ())] * len(searches["race"])
    for name, own in entrants.items():
        tuned = {entrant: arena.tuned(*entrant) for entrant in dict.fromkeys(own)}
        best = [tuned[entrant] for entrant in own]
        scores[name] = np.stack(
            [arena.tested(trial, _seeds(place)).mean(axis=0) for place, trial in enumerate(best)]
        )
        rows[name] = {
            "tuned": [trial.candidate.describe() for trial in best],
            "validation": [trial.fitness for trial in best],
            "holdout": scores[name].mean(axis=1).tolist(),
            "lead_of_race": estimate(scores["race"] - scores[name])._asdict(),
        }
    return rows


def _entrant(winner: Mapping[str, Any], hinted: bool) -> tuple[Any, tuple[Candidate, ...]]:
    """As in a verdict, the tuning also starts from the settings that a race has found."""
    candidate = Candidate(**{**winner, "metric": parse(winner["metric"])})
    return candidate.metric, (candidate,) * hinted


def _seeds(place: int) -> range:
    return range(2000 + place * _FINAL_SEEDS, 2000 + (place + 1) * _FINAL_SEEDS)
