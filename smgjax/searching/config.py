"""The settings of a search."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from smgjax.settings import Config, setting

METHOD_NAMES = ("blend", "race", "es", "surrogate", "full", "random", "reinforce")
MOST_POPULATION = 10**5

_PAPERS = {"population": 50, "generations": 100, "mutation_ratio": 0.7, "proxy_epochs": 10}
_WIDE = {"language": "wide", "mutation_ratio": 1.0}
_BLEND = {"population": 48, "mutation_ratio": 1.0}
_RACE = {"population": 24, "generations": 12, "proxy_epochs": None}


def method_defaults(method: Any) -> dict[str, Any]:
    """Of a method's name, of a user's proposer, or of what a run folder recorded for one."""
    if method == "blend":
        return _BLEND
    usual = _PAPERS | {"mec": method != "full", "language": "paper"}
    return usual | (_WIDE | _RACE if method == "race" else {} if method in METHOD_NAMES else _WIDE)


@dataclass(frozen=True)
class SearchConfig(Config):
    """Those left as None come from the method."""

    method: str | Any = setting(
        "race",
        "blend searches over signals, and is the default. race trains formulas, and is the default "
        "on texts alone, or with --encoder, --servable or a flag of training. The paper's: es "
        "(early stopping), surrogate, and full (vanilla evolution), and its baselines random and "
        "reinforce (AutoLossGen). Or a proposer of your own, as FILE.py:NAME.",
        choices=METHOD_NAMES,
    )
    signals: Sequence[Any] = setting((), "Blend only these, as in ease,trend or FILE.py:NAME.")
    population: int | None = setting(
        None,
        "Formulas kept. Default: 48 in blend, 24 in race, and 50 in the others.",
        least=1,
        most=MOST_POPULATION,
    )
    generations: int | None = setting(
        None,
        "Generations after the first. Default: 100; in race 12, or what --time_budget allows. In "
        "blend, the most in each round.",
        least=0,
        most=10**6,
    )
    mutation_ratio: float | None = setting(
        None,
        "Children in a generation, as a share of the population. Default: 0.7; in race 1.",
        above=0,
        most=1,
    )
    proxy_epochs: int | None = setting(
        None, "Epochs behind a fitness: 10. In race, those of the first round: 12 or 20.", least=1
    )
    trainings: int | None = setting(None, "End the search after this many trainings.", least=1)
    mec: bool | None = setting(
        None, "Leave out formulas equivalent to an earlier one. Default: on, except in full."
    )
    language: str | None = setting(
        None,
        "The paper's 13 operators, or the wide language. Default: wide in race, and for a proposer "
        "of your own.",
        choices=("paper", "wide"),
    )
    lexical: bool = setting(True, "Where there is text, let formulas read BM25 as `lexical`.")
    levels: int = setting(2, "Levels of operators in the first formulas.", least=1, most=5)
    max_operations: int = setting(12, "The most operators in a formula.", least=1, most=28)
    finalists: int = setting(3, "How many of the best are trained fully.", least=1, most=100)
    servable: bool = setting(False, "Keep to formulas that a vector index can serve.")
    start_from: str | None = setting(
        None, "A run folder whose best formulas start this search, and whose winner is checked."
    )
    rounds: int = setting(3, "race: rounds of successive halving.", least=1, most=6)
    screen: bool = setting(True, "race: reject hopeless formulas, and repair a wrong sign.")
    known_starts: bool = setting(True, "race: start from hand-made metrics as well as random ones.")
    surrogate_size: int | None = setting(
        None, "surrogate: fully trained formulas to learn from. Default: the population.", least=1
    )
    surrogate_refit: int = setting(
        0, "surrogate: favourites of each generation to train fully and refit on.", least=0
    )
    time_budget: float | None = setting(
        None,
        "Seconds for the whole command. Default: 15 minutes, or more on large data; none in the "
        "paper's methods, or in a race with --population or --generations.",
        above=0,
    )
    verdict: bool = setting(True, "End by tuning the finalists and the baselines, and comparing.")
    against: str | None = setting(
        None,
        "The formula that the verdict compares with. Default: dot(u, v); cos(u, v) on queries.",
    )

    @property
    def published(self) -> bool:
        """Whether it follows the paper: in its recipe, its users, and its untuned finalists."""
        return self.method not in ("race", "blend")

    @property
    def recipe(self) -> str:
        return "paper" if self.published else "fast"

    @property
    def sizes(self) -> tuple[int, int]:
        """The population, and the children in a generation."""
        population = self.population or 1
        return population, max(1, round((self.mutation_ratio or 1) * population))

    def completed(self) -> "SearchConfig":
        defaults = method_defaults(self.method)
        return replace(self, **{k: x for k, x in defaults.items() if getattr(self, k) is None})
