"""What the library's functions take: formulas as trees or text, seeds, and whole numbers."""

import numbers
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, TypeGuard

import jax
import numpy as np

from smgjax.errors import SmgjaxError
from smgjax.metrics import language
from smgjax.metrics.language import Language
from smgjax.metrics.parsing import parse
from smgjax.metrics.tree import MAX_DEPTH, MAX_NODES, Kind, Operator, Tree

Formula = Tree | str
Seed = int | np.random.Generator | jax.Array

MAX_FORMULAS = 10**6


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise SmgjaxError(f"{name} must be a whole number, not {value!r}.")
    if not least <= int(value) <= most:
        raise SmgjaxError(f"{name} must be from {least:,} to {most:,}, not {value}.")
    return int(value)


def is_key(value: Any) -> TypeGuard[jax.Array]:
    return isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)


def to_generator(seed: Seed) -> np.random.Generator:
    """A generator is used as it is, and so is advanced by what is drawn."""
    if isinstance(seed, np.random.Generator):
        return seed
    if isinstance(seed, jax.Array):
        if is_key(seed) and not seed.shape:
            return np.random.default_rng(jax.random.key_data(seed).tolist())
    elif isinstance(seed, numbers.Integral) and not isinstance(seed, bool) and seed >= 0:
        return np.random.default_rng(seed)
    raise SmgjaxError(
        f"A seed must be a whole number from 0, a NumPy Generator or one jax.random.key, not "
        f"{seed!r}."
    )


def to_tree(formula: Formula, operators: Sequence[Operator] = ()) -> Tree:
    """A whole formula or a part of one."""
    if isinstance(formula, Tree):
        return formula
    if not isinstance(formula, str):
        raise SmgjaxError(f"A formula must be a Tree or text, not {type(formula).__name__}.")
    return parse(formula, operators)


def to_scoring_tree(formula: Formula, operators: Sequence[Operator] = ()) -> Tree:
    """A tree that `parse` could have given."""
    tree = to_tree(formula, operators)
    if tree.kind is not Kind.SCALAR:
        raise SmgjaxError(f"A formula must give a score, but {tree.operator.name} gives a vector.")
    if tree.size > MAX_NODES or tree.depth > MAX_DEPTH:
        raise SmgjaxError(
            f"A formula may have at most {MAX_NODES} nodes, in at most {MAX_DEPTH} levels."
        )
    return tree


def to_trees(formulas: Iterable[Formula], operators: Sequence[Operator] = ()) -> list[Tree]:
    """Results come back by place, so the formulas must have an order."""
    if isinstance(formulas, str | Set | Mapping) or not isinstance(formulas, Iterable):
        raise SmgjaxError(f"The formulas must be in a list, not a {type(formulas).__name__}.")
    trees: list[Tree] = []
    for formula in formulas:
        if len(trees) == MAX_FORMULAS:
            raise SmgjaxError(f"At most {MAX_FORMULAS:,} formulas may be given at once.")
        try:
            trees.append(to_scoring_tree(formula, operators))
        except SmgjaxError as error:
            raise SmgjaxError(f"formulas[{len(trees)}]: {error}") from None
    return trees


def language_of(trees: Sequence[Tree]) -> Language:
    """A language that holds the trees. Like populations get the same one, and compile once."""
    used = {node.operator for tree in trees for _, node in tree.walk()}
    beyond_paper = used.intersection(language.WIDE.operators).difference(language.PAPER.operators)
    found = language.covering(trees, language.WIDE if beyond_paper else language.PAPER)
    names = [operator.name for operator in found.operators]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise SmgjaxError(f"The formulas hold two different operators named {repeated[0]}.")
    return found
