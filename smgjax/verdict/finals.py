"""Full trainings: choose the epochs on validation, train anew on both parts, and score the test."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from smgjax.metrics.blends import is_blend
from smgjax.metrics.parsing import parse
from smgjax.metrics.scaling import scaled, split_scale
from smgjax.metrics.simplifying import frozen, simplify
from smgjax.metrics.tree import Depends, Tree
from smgjax.ranking.measures import Measures, ndcg
from smgjax.training.jobs import Candidate, Fit, Job, Trial, fit_all
from smgjax.training.setup import Setup
from smgjax.verdict.records import Evaluation

Seeds = Sequence[Trial]
"""One candidate's trials, with a seed each."""

OUT_OF_TIME = "it could not be trained to its end within the time budget"


def is_sound(trials: Seeds) -> bool:
    return all(trial.status == "ok" for trial in trials)


def mean_fitness(trials: Seeds) -> float:
    return ndcg(_summary(trials, np.mean))


def per_user(tested: Seeds, users: int) -> NDArray[np.float64]:
    """Test NDCG as seeds × users. A training that diverged serves no one, and counts as 0."""
    rows: list[Any] = [ndcg(each.per_user) for each in tested]  # type: ignore[arg-type]
    return np.stack([np.broadcast_to(row, users) for row in rows])


def evaluation(validated: Seeds, tested: Seeds = ()) -> Evaluation:
    first, last = validated[0], (tested or validated)[0]
    settings = first.candidate.describe()
    name = settings.pop("metric")
    settings = {} if is_blend(first.tree) else settings
    if first.status == "rejected":
        return Evaluation(name, "skipped", note=first.note)
    if any(each.status == "unfinished" for each in validated):
        return Evaluation(name, "skipped", trainings=0, note=OUT_OF_TIME, cut_short=True)
    return Evaluation(
        metric=name,
        status="ok" if is_sound([*validated, *tested]) else "diverged",
        settings=settings if first.candidate.untrained else settings | {"epochs": first.epochs},
        validation=_summary(validated, np.mean),
        test=_summary(tested, np.mean),
        test_spread=_summary(tested, lambda x: np.std(x, ddof=1)) if len(tested) > 1 else None,
        seeds=len(tested or validated),
        learned=last.learned if last.learned != name else None,
        trainings=first.trainings,
        collapsed=sum(each.collapsed for each in tested),
    )


def validate(
    setup: Setup, fit: Fit, candidates: Sequence[Candidate], seeds: Sequence[int]
) -> list[Seeds]:
    """Trains each candidate with each seed, until validation stops improving."""
    jobs = [[setup.full_job(candidate, seed) for seed in seeds] for candidate in candidates]
    return fit_each(fit, jobs)


def fit_each(fit: Fit, jobs: Sequence[Sequence[Job]]) -> list[Seeds]:
    trials = iter(fit_all(fit, [job for own in jobs for job in own]))
    return [[next(trials) for _ in own] for own in jobs]


def with_numbers_written(
    setup: Setup, fit: Fit, validated: Sequence[Seeds], seeds: Sequence[int]
) -> list[Seeds]:
    """Writes the numbers that the first seed trained into each formula, and validates that one.

    So the formula that is printed is the one that is chosen and tested. One that then diverges, or
    runs out of time, stays as it was.
    """
    best_first = sorted(range(len(validated)), key=lambda place: -mean_fitness(validated[place]))
    written = {
        place: setup.settled(dataclasses.replace(validated[place][0].candidate, metric=tree))
        for place in best_first
        if is_sound(validated[place]) and (tree := _written(setup, fit, validated[place], seeds))
    }
    found = list(validated)
    for place, new in zip(written, validate(setup, fit, [*written.values()], seeds), strict=True):
        if is_sound(new):
            found[place] = [
                dataclasses.replace(x, trainings=found[place][0].trainings) for x in new
            ]
    return found


def _written(setup: Setup, fit: Fit, validated: Seeds, seeds: Sequence[int]) -> Tree | None:
    """None if the formula has no number to write."""
    trial = validated[0]
    if Depends.LEARNED not in trial.tree.depends:
        return None
    trained = frozen(parse(trial.printed, setup.language.operators))
    if setup.frozen and Depends.LEARNED in trained.depends:  # A checkpoint may lack the weights.
        job = Job(trial.candidate, seeds[0], trial.epochs, keep=frozenset({"model"}))
        trained = parse(fit_all(fit, [job])[0].printed, setup.language.operators)
    if trained == trial.tree:
        return None
    scale, shape = split_scale(trained)
    shorter = scaled(simplify(shape), scale)
    return shorter if shorter.size < trained.size and setup.language.admits(shorter) else trained


def final_jobs(validated: Seeds, seeds: Sequence[int], *, keeps_model: bool = False) -> list[Job]:
    """For the test: a job for each seed, of the epochs that validation chose.

    A signal has no seed, and so gets one job. Only the first job keeps a model.
    """
    if not is_sound(validated):
        return []
    candidate, jobs = validated[0].candidate, []
    for place, seed in enumerate([0] if candidate.untrained else seeds):
        keep: Any = {"per_user", "model"} if keeps_model and not place else {"per_user"}
        epochs = validated[place % len(validated)].epochs
        jobs.append(Job(candidate, seed, epochs, keep=frozenset(keep)))
    return jobs


def _summary(trials: Seeds, reduce: Callable[[list[float]], Any]) -> Measures | None:
    measures = [trial.measures for trial in trials if trial.measures is not None]
    if not measures or len(measures) < len(trials):
        return None
    return {name: float(reduce([each[name] for each in measures])) for name in measures[0]}
