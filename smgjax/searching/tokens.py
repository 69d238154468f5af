"""Formulas as tokens in prefix order, and the mask under which every sequence is a formula."""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from smgjax.errors import SmgjaxError
from smgjax.metrics import operators as op
from smgjax.metrics.language import Language
from smgjax.metrics.sampling import node
from smgjax.metrics.tree import MAX_DEPTH, MAX_NODES, Kind, Operator, Tree

PAD = 0
"""Fills a row after its formula. An operator's token is its place in the language, from 1."""

Tokens = NDArray[np.int32]
Mask = NDArray[np.bool_]


def vocabulary(language: Language) -> tuple[str, ...]:
    return tuple(operator.name for operator in language.operators)


def longest(language: Language) -> int:
    """No formula of the language has more tokens."""
    return min(2 * language.max_operations + 1, MAX_NODES)


def encode(names: Sequence[str], trees: Sequence[Tree], length: int) -> Tokens:
    """One row for each tree, padded to `length` or to the largest tree. Constants are left out."""
    index = {name: token for token, name in enumerate(names, start=1)}
    rows = np.full((len(trees), max([length, *(tree.size for tree in trees)])), PAD, np.int32)
    for row, tree in zip(rows, trees, strict=True):
        used = [each.operator.name for _, each in tree.walk()]
        if unknown := [name for name in used if name not in index]:
            raise SmgjaxError(f"The operator {unknown[0]} is not among {', '.join(names)}.")
        row[: len(used)] = [index[name] for name in used]
    return rows


def decode(rng: np.random.Generator, language: Language, tokens: Iterable[int]) -> Tree:
    """The tree that a row spells, with random constants."""
    operators = (language.operators[token - 1] for token in tokens)

    def grow() -> Tree:
        operator = next(operators)
        return node(rng, operator, [grow() for _ in operator.inputs])

    return grow()


class Draft(NamedTuple):
    """What is left to write of a formula.

    Attributes:
        places: The kinds of the subtrees to come, the next one first. Empty when it is finished.
        operations: How many more it may have.
        missing: Which of `u` and `v` it has yet to read.
    """

    places: tuple[Kind, ...]
    operations: int
    missing: frozenset[Operator]


class Grammar:
    """Allows a token exactly when a formula that the language admits can still follow.

    A formula has fewer than `MAX_DEPTH` operations, whatever the language allows. That keeps it
    within the limits of depth and of size.
    """

    def __init__(self, language: Language) -> None:
        self.operators = language.operators
        operations = min(language.max_operations, MAX_DEPTH - 1, (MAX_NODES - 1) // 2)
        self.start = Draft((Kind.SCALAR,), operations, frozenset({op.U, op.V}))
        self.length = 2 * operations + 1
        self._costs = _least_operations(language)
        self._mask = functools.cache(self._work_out_mask)
        if not self.allowed(self.start).any():
            raise SmgjaxError(
                f"Found no formula of u and v in {operations} operations. Raise --max_operations."
            )

    def after(self, draft: Draft, token: int) -> Draft:
        if token == PAD:
            return draft
        operator = self.operators[token - 1]
        return Draft(
            operator.inputs + draft.places[1:],
            draft.operations - bool(operator.inputs),
            draft.missing - {operator},
        )

    def allowed(self, draft: Draft) -> Mask:
        """For each token, whether it may come next. Only `PAD` follows a finished formula."""
        # The order of the later places makes no difference, so few masks are ever worked out.
        later = draft.places[1:]
        counts = later.count(Kind.VECTOR), later.count(Kind.SCALAR)
        return self._mask(draft.places[:1], *counts, draft.operations, draft.missing)

    def masks(self, tokens: Iterable[int]) -> Mask | None:
        """The mask before each token of a row, or None if the grammar cannot write that row."""
        draft, masks = self.start, []
        for token in tokens:
            masks.append(self.allowed(draft))
            if not masks[-1][token]:
                return None
            draft = self.after(draft, token)
        return np.array(masks)

    def _work_out_mask(
        self,
        first: tuple[Kind, ...],
        vectors: int,
        scalars: int,
        operations: int,
        missing: frozenset[Operator],
    ) -> Mask:
        places = first + (Kind.VECTOR,) * vectors + (Kind.SCALAR,) * scalars
        mask = np.zeros(len(self.operators) + 1, bool)
        mask[PAD] = not places
        for token, operator in enumerate(self.operators, start=1):
            if (operator.output,) == first:
                rest = self.after(Draft(places, operations, missing), token)
                needed = _together(self._costs[kind] for kind in rest.places)[len(rest.missing)]
                mask[token] = needed <= rest.operations
        return mask


_Costs = tuple[float, ...]
"""The fewest operations that give room for at least 0, 1 and 2 vector leaves."""


def _together(parts: Iterable[_Costs]) -> _Costs:
    total: _Costs = (0, math.inf, math.inf)
    for part in parts:
        total = tuple(min(total[n - k] + part[k] for k in range(n + 1)) for n in range(3))
    return total


def _least_operations(language: Language) -> dict[Kind, _Costs]:
    """The costs of a subtree of each kind, lowered by one operator at a time until none can."""
    costs: dict[Kind, _Costs] = {
        Kind.VECTOR: (0, 0, math.inf),
        Kind.SCALAR: (0 if language.leaves(Kind.SCALAR) else math.inf, math.inf, math.inf),
    }
    while True:
        before = dict(costs)
        for kind in Kind:
            for operator in language.functions(kind):
                below = _together(costs[each] for each in operator.inputs)
                costs[kind] = tuple(min(a, 1 + b) for a, b in zip(costs[kind], below, strict=True))
        if costs == before:
            return costs
