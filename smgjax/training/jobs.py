"""What is asked of training, and what comes back."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import jax

from smgjax.metrics import operators as op
from smgjax.metrics.blends import is_blend
from smgjax.metrics.printing import to_text
from smgjax.metrics.scaling import split_scale
from smgjax.metrics.tree import Tree
from smgjax.models.losses import NONE
from smgjax.ranking.full import Model
from smgjax.ranking.measures import PerUser, ndcg
from smgjax.signals.contract import Signal
from smgjax.signals.registry import REFERENCES

Status = Literal["ok", "diverged", "unfinished", "predicted", "equivalent", "rejected"]


@dataclasses.dataclass(frozen=True)
class Candidate:
    """A tree, with the settings of its training or of its signal."""

    metric: Tree
    loss: str = NONE.name
    rate: float = 0.0
    l2: float = 0.0
    settings: tuple[tuple[str, float], ...] = ()

    @property
    def name(self) -> str:
        return to_text(self.metric)

    @property
    def signal(self) -> Signal | None:
        return signal_of(self.metric)

    @property
    def untrained(self) -> bool:
        """Whether it is a reference model or a blend, and so has no seed and no epochs."""
        return self.signal is not None or is_blend(self.metric)

    def describe(self) -> dict[str, Any]:
        trained = {"loss": self.loss, "rate": self.rate, "l2": self.l2}
        return {"metric": self.name, **(dict(self.settings) if self.signal else trained)}


def signal_of(metric: Tree) -> Signal | None:
    return REFERENCES.get(metric.operator.name) if op.is_named(metric) else None


class Pace(NamedTuple):
    """The machine's seconds for an epoch and for a ranking, and what compiling added once.

    By the clock they took `at_once` times as long, since so many groups shared the machine.
    """

    epoch: float = 0.0
    ranking: float = 0.0
    compilation: float = 0.0
    at_once: int = 1


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
    """What became of a candidate. With early stopping, it describes the best epoch.

    Attributes:
        fitness: NDCG@K on the held-out pairs, or a prediction of it.
        epochs: How long it was trained; 0 if it was not. A signal's fit counts as one.
        measures: Means over the judged users.
        learned: The formula with its trained numbers written in, by `with_trained_numbers`.
        note: Why it was rejected.
        twin: The earlier candidate that it is equivalent to.
        trainings: How many settings were tried on the way to this one.
        curve: The epoch and the NDCG of each validation.
        collapsed: Whether a last training has not learned its own pairs. See `verdict.collapse`.
        state: Where training stopped, if that was kept and this process trained it.
        member: Of a blend, what its evolution keeps of it.
    """

    candidate: Candidate
    status: Status
    fitness: float | None = None
    epochs: int = 0
    measures: dict[str, float] | None = None
    learned: str | None = None
    note: str | None = None
    twin: Candidate | None = None
    generation: int = 0
    trainings: int = 1
    curve: tuple[tuple[int, float], ...] = ()
    pace: Pace = Pace()
    collapsed: bool = False
    per_user: PerUser | None = None
    model: Model | None = None
    state: Any = None
    member: Any = None

    @property
    def tree(self) -> Tree:
        return self.candidate.metric

    @property
    def trained(self) -> bool:
        return self.status in ("ok", "diverged")

    @property
    def printed(self) -> str:
        """The formula that earned the fitness, with its trained numbers."""
        return self.learned or self.candidate.name

    @property
    def seconds(self) -> float:
        """What training it cost the machine, apart from compiling."""
        epochs = self.curve[-1][0] if self.curve else self.epochs
        return epochs * self.pace.epoch + len(self.curve) * self.pace.ranking

    def describe(self) -> dict[str, Any]:
        """A line of `candidates.jsonl`. It has no timing, so equal searches give equal files."""
        return {
            **self.candidate.describe(),
            "generation": self.generation,
            "size": split_scale(self.tree)[1].size,
            **{
                key: getattr(self, key)
                for key in ("status", "fitness", "epochs", "note", "learned")
            },
            "twin": self.twin and self.twin.name,
        }


@dataclasses.dataclass(frozen=True)
class Stopping:
    """Validate every so many epochs, and stop after `patience` epochs without a gain."""

    every: int
    patience: int


@dataclasses.dataclass(frozen=True)
class Job:
    """Train a candidate for `epochs`, or until it stops early, and score it.

    Attributes:
        keep: What the trial carries besides its means.
        boost_epochs: How many of the first epochs run at twice the candidate's rate.
        start: This job's unfinished trial, or a shorter job's. Continuing from its state only
            saves time: the result is that of training from the beginning.
        deadline: When to pause and give an unfinished trial, by `time.monotonic`.
    """

    candidate: Candidate
    seed: int
    epochs: int
    stopping: Stopping | None = None
    keep: frozenset[Literal["per_user", "model", "state"]] = frozenset()
    boost_epochs: int = 0
    start: Trial | None = dataclasses.field(default=None, compare=False)
    deadline: float = dataclasses.field(default=math.inf, compare=False)


Fit = Callable[[Sequence[Job]], Iterator[tuple[int, Trial]]]
"""Yields each job's index and trial, as they finish."""


def fit_all(fit: Fit, jobs: Sequence[Job]) -> list[Trial]:
    """The trials in the order of the jobs."""
    trials = dict(fit(jobs)) if jobs else {}
    return [trials[index] for index in range(len(jobs))]


def scored(job: Job, epoch: int, model: Model, per_user: PerUser | None, learned: str) -> Trial:
    """The trial of a model with those measures. Without any, it has diverged."""
    if per_user is None:
        return Trial(job.candidate, "diverged", epochs=epoch, learned=job.candidate.name)
    measures = {name: float(values.mean()) for name, values in per_user.items()}
    return Trial(
        job.candidate,
        "ok",
        fitness=ndcg(measures),
        epochs=epoch,
        measures=measures,
        learned=learned,
        curve=((epoch, ndcg(measures)),),
        per_user=per_user if "per_user" in job.keep else None,
        model=jax.device_get(model) if "model" in job.keep else None,
    )
