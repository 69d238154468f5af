"""The three parts of a search method, and the record of a candidate."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from smgjax.metrics.equivalence import TOLERANCE, Signature
from smgjax.metrics.scaling import split_scale
from smgjax.metrics.tree import Tree
from smgjax.training.jobs import Candidate

Status = Literal["ok", "diverged", "predicted", "equivalent", "rejected"]


class Score(NamedTuple):
    """What a fitness function says of a candidate.

    Attributes:
        epochs: How long it was trained; 0 if it was not.
        note: Why it was rejected.
        learned: The formula with its trained numbers written in.
    """

    status: Status
    fitness: float | None = None
    epochs: int = 0
    note: str | None = None
    learned: str | None = None


@dataclasses.dataclass(frozen=True)
class Trial:
    """A candidate, and what became of it. An equivalent one has the `twin` that came before it."""

    candidate: Candidate
    generation: int
    score: Score
    twin: Candidate | None = None

    @property
    def tree(self) -> Tree:
        assert isinstance(self.candidate.metric, Tree)
        return self.candidate.metric

    @property
    def trained(self) -> bool:
        return self.score.epochs > 0

    @property
    def printed(self) -> str:
        """The formula that earned the fitness, with its trained numbers."""
        return self.score.learned or self.candidate.name

    def describe(self) -> dict[str, Any]:
        """A line of `candidates.jsonl`. It has no timing, so equal searches give equal files."""
        twin = self.twin and self.twin.name
        where = {"generation": self.generation, "size": split_scale(self.tree)[1].size}
        return {**self.candidate.describe(), **where, **self.score._asdict(), "twin": twin}


def best_first(trials: Iterable[Trial]) -> list[Trial]:
    """The trials that have a fitness. In a tie the smaller formula wins, and then the earlier."""
    scored = [trial for trial in trials if trial.score.fitness is not None]
    return sorted(scored, key=lambda trial: (-(trial.score.fitness or 0), trial.tree.size))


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

    def assess(self, state: Any, candidates: Sequence[Candidate]) -> tuple[Any, list[Score]]: ...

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
