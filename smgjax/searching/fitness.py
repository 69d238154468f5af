"""Fitness by training: for a few epochs (the paper's early stopping), or to the end."""

import dataclasses
from collections.abc import Callable, Sequence

from smgjax.searching.contracts import Score
from smgjax.training.jobs import Candidate, Fit, Job, Outcome, fit_all


@dataclasses.dataclass(frozen=True)
class Trained:
    """The validation NDCG after the job that `job` makes of a candidate. It has no state."""

    fit: Fit
    job: Callable[[Candidate], Job]

    def init(self) -> None:
        return None

    def assess(self, state: None, candidates: Sequence[Candidate]) -> tuple[None, list[Score]]:
        outcomes = fit_all(self.fit, [self.job(candidate) for candidate in candidates])
        return None, [to_score(outcome) for outcome in outcomes]

    def findings(self, state: None) -> None:
        return None


def to_score(outcome: Outcome) -> Score:
    return Score(outcome.status, outcome.fitness, outcome.epochs, learned=outcome.learned or None)
