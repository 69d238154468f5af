"""A race whose children are screened by the paper's surrogate, to see whether that helps."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from smgjax.metrics.language import Language
from smgjax.searching.contracts import Proposal, Proposer, best_first
from smgjax.searching.surrogate import Predictor, fit_predictor
from smgjax.training.jobs import Candidate, Trial

_DRAWN_FOR_ONE, _AT_A_TIME = 2, 32


class State(NamedTuple):
    inner: Any
    scored: tuple[Trial, ...] = ()
    predictor: Predictor | None = None
    fitted_on: int = 0


@dataclasses.dataclass(frozen=True)
class Screened:
    """Of two children, the better predicted goes on. The LSTM is refitted as the labels double."""

    inner: Proposer
    language: Language
    seed: int

    def init(self) -> State:
        return State(self.inner.init())

    def ask(self, state: State, rng: np.random.Generator) -> Proposal:
        proposal = self.inner.ask(state.inner, rng)
        if state.predictor is None:
            return proposal
        return proposal._replace(candidates=_favourites(state.predictor, proposal.candidates))

    def tell(self, state: State, trials: Sequence[Trial]) -> State:
        scored = (*state.scored, *best_first(trials))
        state = state._replace(inner=self.inner.tell(state.inner, trials), scored=scored)
        if len(scored) < max(2 * state.fitted_on, 2):
            return state
        labels = [trial.fitness or 0.0 for trial in scored]
        predictor = fit_predictor(self.language, [t.tree for t in scored], labels, self.seed)
        return state._replace(predictor=predictor, fitted_on=len(scored))


def _favourites(predictor: Predictor, candidates: Iterable[Candidate]) -> Iterator[Candidate]:
    source = iter(candidates)
    while drawn := list(itertools.islice(source, _AT_A_TIME)):
        predicted = predictor([each.metric for each in drawn])
        for first in range(0, len(drawn), _DRAWN_FOR_ONE):
            yield drawn[first + int(predicted[first : first + _DRAWN_FOR_ONE].argmax())]
