"""What is asked of training, and what comes back."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

from smgjax.metrics.printing import to_text
from smgjax.metrics.tree import Tree
from smgjax.ranking.full import Model
from smgjax.ranking.measures import PerUser


@dataclasses.dataclass(frozen=True)
class Candidate:
    """A formula or a baseline's name, with the settings that it is trained under."""

    metric: Tree | str
    loss: str
    rate: float
    l2: float

    @property
    def name(self) -> str:
        return self.metric if isinstance(self.metric, str) else to_text(self.metric)

    def describe(self) -> dict[str, Any]:
        return {"metric": self.name, "loss": self.loss, "rate": self.rate, "l2": self.l2}


@dataclasses.dataclass(frozen=True)
class Stopping:
    """Validate every so many epochs, and stop after `patience` epochs without a gain."""

    every: int
    patience: int


@dataclasses.dataclass(frozen=True, eq=False)
class Outcome:
    """A finished job. With early stopping, it describes the best epoch.

    Attributes:
        measures: Means over the judged users. None if training diverged.
        learned: The formula with its trained numbers written in, by `with_trained_numbers`.
        curve: The epoch and the NDCG of each validation.
        seconds: Wall time, divided among the candidates that were trained in step.
        collapsed: Whether a last training has not learned its own pairs. See `verdict.collapse`.
        state: Where training ended, if that was kept and this process trained it.
    """

    status: Literal["ok", "diverged"]
    epochs: int
    measures: dict[str, float] | None
    learned: str
    curve: tuple[tuple[int, float], ...] = ()
    seconds: float = 0.0
    per_user: PerUser | None = None
    model: Model | None = None
    state: Any = None
    collapsed: bool = False

    @property
    def fitness(self) -> float | None:
        """NDCG@K."""
        if self.measures is None:
            return None
        return next(value for name, value in self.measures.items() if name.startswith("ndcg"))


@dataclasses.dataclass(frozen=True)
class Job:
    """Train a candidate for `epochs`, or until it stops early, and score it.

    Attributes:
        keep: What the outcome carries besides its means.
        start: An earlier outcome of this candidate and seed. Continuing from its state only saves
            time: the result is that of training from the beginning.
        rush: How many of the first epochs run at twice the candidate's rate.
    """

    candidate: Candidate
    seed: int
    epochs: int
    stopping: Stopping | None = None
    keep: frozenset[Literal["per_user", "model", "state"]] = frozenset()
    start: Outcome | None = dataclasses.field(default=None, compare=False)
    rush: int = 0


Fit = Callable[[Sequence[Job]], Iterator[tuple[int, Outcome]]]
"""Yields each job's index and outcome, as they finish."""


def fit_all(fit: Fit, jobs: Sequence[Job]) -> list[Outcome]:
    """The outcomes in the order of the jobs."""
    outcomes = dict(fit(jobs))
    return [outcomes[index] for index in range(len(jobs))]
