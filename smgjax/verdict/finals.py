"""Full trainings: choose the epochs on validation, train anew on both parts, and score the test."""

import dataclasses
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from smgjax.metrics.parsing import parse
from smgjax.metrics.scaling import scaled, split_scale
from smgjax.metrics.simplifying import frozen, simplify
from smgjax.metrics.tree import Depends, Tree
from smgjax.training.jobs import Candidate, Fit, Job, Outcome, fit_all
from smgjax.training.setup import Setup
from smgjax.verdict.records import Evaluation, Measures, ndcg


@dataclasses.dataclass(frozen=True)
class Entry:
    """A candidate's full trainings, with an outcome for each seed.

    Attributes:
        trainings: How many settings were tried on the way to this one.
        cut_short: Whether a time budget stopped it while it was still improving.
        climbing: Whether its tuning ended with settings still to try.
    """

    candidate: Candidate
    validated: Sequence[Outcome]
    tested: Sequence[Outcome] = ()
    trainings: int = 1
    cut_short: bool = False
    climbing: bool = False

    @property
    def failed(self) -> bool:
        return any(outcome.status != "ok" for outcome in self.validated)

    @property
    def fitness(self) -> float:
        return ndcg(_summary(self.validated, np.mean))

    def after(self, earlier: "Entry") -> "Entry":
        """This entry, as the end of a tuning that began with `earlier`."""
        trainings, climbing = earlier.trainings + self.trainings, earlier.climbing or self.climbing
        return dataclasses.replace(self, trainings=trainings, climbing=climbing)

    def per_user(self, users: int) -> NDArray[np.float64]:
        """Test NDCG as seeds × users. A training that diverged serves no one, and counts as 0."""
        rows: list[Any] = [ndcg(each.per_user) for each in self.tested]  # type: ignore[arg-type]
        return np.stack([np.broadcast_to(row, users) for row in rows])

    def evaluation(self) -> Evaluation:
        settings = self.candidate.describe()
        last = (self.tested or self.validated)[0]
        return Evaluation(
            metric=settings.pop("metric"),
            status="ok"
            if all(each.measures for each in (*self.validated, *self.tested))
            else "diverged",
            settings=settings | {"epochs": self.validated[0].epochs},
            validation=_summary(self.validated, np.mean),
            test=_summary(self.tested, np.mean),
            test_spread=_summary(self.tested, _deviation) if len(self.tested) > 1 else None,
            seeds=len(self.tested or self.validated),
            learned=last.learned if last.learned != self.candidate.name else None,
            trainings=self.trainings,
            cut_short=self.cut_short,
            collapsed=sum(each.collapsed for each in self.tested),
        )


def validate(
    setup: Setup, fit: Fit, candidates: Sequence[Candidate], seeds: Sequence[int]
) -> list[Entry]:
    """Trains each candidate with each seed, until validation stops improving."""
    jobs = [setup.full_job(candidate, seed) for candidate in candidates for seed in seeds]
    outcomes = iter(fit_all(fit, jobs))
    return [Entry(candidate, [next(outcomes) for _ in seeds]) for candidate in candidates]


def with_numbers_written(
    setup: Setup, fit: Fit, entries: Sequence[Entry], seeds: Sequence[int]
) -> list[Entry]:
    """Writes the numbers that the first seed trained into each formula, and validates that one.

    So the formula that is printed is the one that is chosen and tested. One that then diverges
    stays as it was.
    """
    written = {
        place: setup.settled(dataclasses.replace(entry.candidate, metric=tree))
        for place, entry in enumerate(entries)
        if not entry.failed and (tree := _written(setup, fit, entry, seeds[0]))
    }
    found = list(entries)
    for place, new in zip(written, validate(setup, fit, [*written.values()], seeds), strict=True):
        if not new.failed:
            own: Any = {"candidate": new.candidate, "validated": new.validated}
            found[place] = dataclasses.replace(entries[place], **own)
    return found


def _written(setup: Setup, fit: Fit, entry: Entry, seed: int) -> Tree | None:
    """None if the formula has no number to write."""
    tree, outcome = entry.candidate.metric, entry.validated[0]
    if not isinstance(tree, Tree) or Depends.LEARNED not in tree.depends:
        return None
    trained = frozen(parse(outcome.learned, setup.language.operators))
    if setup.frozen and Depends.LEARNED in trained.depends:  # A checkpoint may lack the weights.
        (outcome,) = fit_all(
            fit, [Job(entry.candidate, seed, outcome.epochs, keep=frozenset({"model"}))]
        )
        trained = parse(outcome.learned, setup.language.operators)
    if trained == tree:
        return None
    scale, shape = split_scale(trained)
    shorter = scaled(simplify(shape), scale)
    return shorter if shorter.size < trained.size and setup.language.admits(shorter) else trained


def retrain(
    final_fit: Fit, entries: Sequence[Entry], seeds: Sequence[int], models_of: Collection[Candidate]
) -> list[Entry]:
    """Scores on the test pairs each entry that has not failed, after the epochs chosen for it.

    The first seed's model is kept for the candidates in `models_of`.
    """

    def job(entry: Entry, place: int) -> Job:
        epochs = entry.validated[place % len(entry.validated)].epochs
        keep: Any = (
            {"per_user", "model"} if entry.candidate in models_of and not place else {"per_user"}
        )
        return Job(entry.candidate, seeds[place], epochs, keep=frozenset(keep))

    jobs = [
        job(entry, place) for entry in entries if not entry.failed for place in range(len(seeds))
    ]
    outcomes = iter(fit_all(final_fit, jobs))
    return [
        entry
        if entry.failed
        else dataclasses.replace(entry, tested=[next(outcomes) for _ in seeds])
        for entry in entries
    ]


def _deviation(values: list[float]) -> Any:
    return np.std(values, ddof=1)


def _summary(outcomes: Sequence[Outcome], reduce: Callable[[list[float]], Any]) -> Measures | None:
    measures = [outcome.measures for outcome in outcomes if outcome.measures is not None]
    if not measures or len(measures) < len(outcomes):
        return None
    return {name: float(reduce([each[name] for each in measures])) for name in measures[0]}
