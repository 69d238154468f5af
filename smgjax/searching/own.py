"""A user's proposer, which speaks of formulas and arrays, fitted to the search loop."""

import dataclasses
import inspect
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from smgjax.errors import SmgjaxError
from smgjax.metrics import operators as op
from smgjax.metrics.language import WIDE, Language
from smgjax.metrics.parsing import parse
from smgjax.metrics.printing import to_text
from smgjax.metrics.tree import Operator, Tree
from smgjax.searching.config import METHOD_NAMES, MOST_POPULATION
from smgjax.searching.contracts import Proposal
from smgjax.training.components import blamed, load_reference
from smgjax.training.jobs import Candidate, Trial

PURITY = (
    "Its methods must be pure: keep all that changes in the state, and draw only from the rng "
    "that they are given."
)

_METHODS = {"init": ("rng",), "ask": ("state", "rng"), "tell": ("state", "formulas", "fitness")}
_OF_PROTOCOLS = ("_abc_impl", "_is_protocol", "_is_runtime_protocol")


def load_proposer(given: Any) -> Any:
    """The object that `--method` gives or names, once it is seen to have the three methods."""
    proposer = load_reference(given) if isinstance(given, str) else given
    if isinstance(proposer, type):
        with blamed(f"{proposer.__name__}()"):
            proposer = proposer()
    for method, arguments in _METHODS.items():
        wanted = f"{method}({', '.join(arguments)})"
        if not callable(function := getattr(proposer, method, None)):
            raise SmgjaxError(
                f"--method must be one of {', '.join(METHOD_NAMES)}, or a proposer with init, ask "
                f"and tell. This {_name(proposer)} has no {wanted}."
            )
        try:
            inspect.signature(function).bind(*arguments)
        except TypeError:
            raise SmgjaxError(
                f"{_name(proposer)}.{method} is called as {wanted}, but it takes "
                f"{inspect.signature(function)}."
            ) from None
    return proposer


def members(proposer: Any) -> dict[str, Any]:
    """Its attributes and its methods' functions, which tell one proposer from another."""
    names = [name for name in dir(proposer) if not name.startswith("__")]
    found = {name: inspect.getattr_static(proposer, name, None) for name in names}
    return {
        name: getattr(proposer, name, None) if inspect.isdatadescriptor(value) else value
        for name, value in found.items()
        if name not in _OF_PROTOCOLS
    }


def first_generation(proposer: Any, seed: int, operators: Sequence[Operator]) -> list[Tree]:
    """Asks twice, so that a proposer that could not resume is refused before any training."""
    first, again = (
        _ask(proposer, _init(proposer, seed), np.random.default_rng([seed, 0]), operators)
        for _ in range(2)
    )
    if first != again:
        raise SmgjaxError(f"{_name(proposer)} gave two answers for one seed. {PURITY}")
    if not first:
        raise SmgjaxError(f"{_name(proposer)}.ask gave no formulas for the first generation.")
    return first


@dataclasses.dataclass
class _State:
    """The user's state, what they last asked for, and the fitness of all that were trained."""

    own: Any
    asked: Sequence[Tree] = ()
    fitness: dict[Candidate, float | None] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class OwnProposer:
    """Keeps candidates and trials, which are free to change, out of the public contract."""

    proposer: Any
    language: Language
    candidate: Callable[[Tree], Candidate]
    seed: int

    def init(self) -> _State:
        return _State(_init(self.proposer, self.seed))

    def ask(self, state: _State, rng: np.random.Generator) -> Proposal:
        operators = [each for each in self.language.operators if each not in op.TABLE]
        state.asked = _ask(self.proposer, state.own, rng, operators)
        for tree in state.asked:
            self._refuse_foreign(tree)
        return Proposal(list(map(self.candidate, state.asked)), len(state.asked))

    def tell(self, state: _State, trials: Sequence[Trial]) -> _State:
        known = state.fitness
        known |= {trial.candidate: trial.fitness for trial in trials if trial.trained}
        fitness = [known.get(trial.twin) if trial.twin else trial.fitness for trial in trials]
        formulas, what = list(state.asked[: len(trials)]), f"{_name(self.proposer)}.tell"
        with blamed(what):
            own = self.proposer.tell(state.own, formulas, np.array(fitness, np.float64))
        if own is None and state.own is not None:
            raise SmgjaxError(f"{what} gave None. It must return the next state.")
        return _State(own, fitness=known)

    def _refuse_foreign(self, tree: Tree) -> None:
        for _, node in tree.walk():
            if node.operator not in self.language.operators:
                remedy = "--language=wide" if node.operator in WIDE.operators else "data with text"
                raise SmgjaxError(
                    f"{_name(self.proposer)}.ask gave {to_text(tree)}, and this search has no "
                    f"{node.operator.name}. That needs {remedy}."
                )


def _init(proposer: Any, seed: int) -> Any:
    """Its generator is apart from those of the generations, which are seeded `[seed, number]`."""
    with blamed(f"{_name(proposer)}.init"):
        return proposer.init(np.random.default_rng(seed).spawn(1)[0])


def _ask(
    proposer: Any, state: Any, rng: np.random.Generator, operators: Sequence[Operator]
) -> list[Tree]:
    what = f"{_name(proposer)}.ask"
    with blamed(what):
        given = proposer.ask(state, rng)
        if isinstance(given, str | Set | Mapping) or not isinstance(given, Iterable):
            raise SmgjaxError(f"{what} must give a list of formulas, not a {type(given).__name__}.")
        formulas = list(itertools.islice(given, MOST_POPULATION + 1))
    if len(formulas) > MOST_POPULATION:
        raise SmgjaxError(f"{what} may give at most {MOST_POPULATION:,} formulas at a time.")
    return [_to_tree(what, formula, operators) for formula in formulas]


def _to_tree(what: str, formula: Any, operators: Sequence[Operator]) -> Tree:
    """A tree is read back from its text, as everything that opens the run will read it."""
    if not isinstance(formula, Tree | str):
        raise SmgjaxError(
            f"{what} must give only formulas, as trees or text, and gave a "
            f"{type(formula).__name__} among them."
        )
    if isinstance(formula, Tree):
        for _, node in formula.walk():
            if node.operator not in op.TABLE and node.operator not in operators:
                raise SmgjaxError(
                    f"{what} gave a formula with your own {node.operator.name}. Give that operator "
                    "to the search too, in --operators."
                )
    try:
        return parse(to_text(formula) if isinstance(formula, Tree) else formula, operators)
    except SmgjaxError as error:
        raise SmgjaxError(f"{what} gave a bad formula. {error}") from None


def _name(proposer: Any) -> str:
    return type(proposer).__name__
