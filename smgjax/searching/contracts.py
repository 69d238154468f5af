"""A strategy, which asks for trainings, and the three parts of a search method."""

import collections
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from smgjax.metrics.equivalence import TOLERANCE, Signature
from smgjax.training.jobs import Candidate, Fit, Job, Trial, fit_all


class Strategy(Protocol):
    """Asks for jobs until it has none. Its methods are pure, and the state is whatever it likes."""

    def init(self) -> Any: ...

    def ask(self, state: Any) -> Sequence[Job]:
        """The most useful jobs come first, since a deadline cuts the last."""

    def tell(self, state: Any, trials: Sequence[Trial]) -> Any:
        """`trials` has one for each job that was asked for. Some may be unfinished."""


def steps(strategy: Strategy, state: Any, fit: Fit) -> Iterator[Any]:
    """The state after each round of jobs. One that is left unfinished is not started again."""
    unfinished: dict[Job, Trial] = {}
    while (jobs := strategy.ask(state)) and (fresh := [j for j in jobs if j not in unfinished]):
        found = iter(fit_all(fit, fresh))
        trials = [unfinished.get(job) or next(found) for job in jobs]
        unfinished |= {j: t for j, t in zip(jobs, trials, strict=True) if t.status == "unfinished"}
        yield (state := strategy.tell(state, trials))


def last_state(strategy: Strategy, state: Any, fit: Fit) -> Any:
    return collections.deque(itertools.chain([state], steps(strategy, state, fit)), 1)[0]


def best_first(trials: Iterable[Trial]) -> list[Trial]:
    """The trials that have a fitness. In a tie the smaller formula wins, and then the earlier."""
    scored = [trial for trial in trials if trial.fitness is not None]
    return sorted(scored, key=lambda trial: (-(trial.fitness or 0), trial.tree.size))


class Proposal(NamedTuple):
    """Candidates are drawn until `wanted` of them are new, or until there are no more."""

    candidates: Iterable[Candidate]
    wanted: int


class Proposer(Protocol):
    """Suggests candidates. Its methods are pure, and the state is whatever it likes."""

    def init(self) -> Any: ...

    def ask(self, state: Any, rng: np.random.Generator) -> Proposal: ...

    def tell(self, state: Any, trials: Sequence[Trial]) -> Any:
        """`trials` is every candidate that was drawn, in order, those turned away included."""


class Findings(NamedTuple):
    """What a fitness function learned: facts for the result, and arrays for the run folder."""

    facts: Mapping[str, Any]
    arrays: Mapping[str, NDArray[Any]]


class Fitness(Protocol):
    """Scores a generation's new candidates on the validation pairs, or predicts that score."""

    def init(self) -> Any: ...

    def assess(self, state: Any, candidates: Sequence[Candidate]) -> tuple[Any, list[Trial]]: ...

    def findings(self, state: Any) -> Findings | None: ...


@dataclasses.dataclass(frozen=True)
class Equivalence:
    """Decides which candidates are worth a fitness. The default lets all through.

    Attributes:
        admit: Gives the candidate, repaired if need be, or the reason to reject it.
        signature: Candidates with the same signature are equivalent.
        length_tolerance: By what share the lengths of equivalent signatures may differ.
    """

    admit: Callable[[Candidate], Candidate | str] = lambda candidate: candidate
    signature: Callable[[Candidate], Signature | None] = lambda candidate: None
    length_tolerance: float = TOLERANCE


class Method(NamedTuple):
    proposer: Proposer
    fitness: Fitness
    equivalence: Equivalence
