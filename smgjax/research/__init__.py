"""The parts of a search, for experiments of your own: trees, their fitness, and the surrogate."""

from smgjax.metrics.tree import Tree
from smgjax.research.population import train_population
from smgjax.research.proposer import Proposer
from smgjax.research.surrogate import Surrogate
from smgjax.research.trees import (
    equivalence_classes,
    mutate,
    parse,
    random_formulas,
    to_latex,
    to_text,
    trace,
)

__all__ = [
    "Proposer",
    "Surrogate",
    "Tree",
    "equivalence_classes",
    "mutate",
    "parse",
    "random_formulas",
    "to_latex",
    "to_text",
    "trace",
    "train_population",
]
