"""Signals scored once on validation users' shortlists, and formulas judged on that array."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array
from scipy.sparse import csr_array

from smgjax.blending import population
from smgjax.blending.caches import Cache
from smgjax.blending.shortlists import Shortlist
from smgjax.blending.values import top, values
from smgjax.kernels.sparse import Floats, Ints
from smgjax.metrics.blends import Term
from smgjax.metrics.tree import Tree
from smgjax.ranking.measures import ideal_gains

_FEATURE_BYTES = 2**29


class Assessed(NamedTuple):
    """A sum of terms with its weights fitted. Both measures are means over all the table's users.

    Attributes:
        evidence: Each weight over its standard error.
    """

    weights: list[float]
    evidence: list[float]
    ndcg: float
    smooth: float


@dataclasses.dataclass(eq=False)
class Table:
    """Users with nothing that they want on their shortlist score 0, and so are not computed.

    Attributes:
        score: `score(leaf, rows, items)` gives a leaf's values for those of the users.
    """

    shortlist: Shortlist
    relevant: csr_array
    k: int
    score: Callable[[Tree, Any, Ints], Floats]
    _columns: Cache = dataclasses.field(default_factory=lambda: Cache(_FEATURE_BYTES))
    _features: Cache = dataclasses.field(default_factory=lambda: Cache(_FEATURE_BYTES))

    @functools.cached_property
    def gains(self) -> Floats:
        items, listed = self.shortlist
        grades = self.relevant[np.arange(len(items)).repeat(items.shape[1]), items.clip(0).ravel()]
        ideal = ideal_gains(self.relevant, self.k)[:, None]
        return (grades.reshape(items.shape) * listed / ideal).astype(np.float32)

    @functools.cached_property
    def rows(self) -> Any:
        """The users who are computed, in a fixed random order. The halves take them in turn."""
        order = np.random.default_rng(0).permutation(len(self.gains))
        return order[self.gains[order].any(axis=1)]

    def column(self, leaf: Tree) -> Array:
        def scored() -> Array:
            items = self.shortlist.items[self.rows]
            found = self.score(leaf, self.rows, items) if len(items) else items
            return jax.device_put(self._halved(np.float32(found)))

        return self._columns.get(leaf, scored)

    def assess(self, sums: Sequence[Sequence[Term]]) -> list[Assessed]:
        """Each sum's weights are where its fit starts."""
        terms = {term.tree: self._feature(term.tree) for each in sums for term in each}
        spreads, starts = np.ones((2, len(sums), max(map(len, sums))))
        starts[:] = 0
        for row, each in enumerate(sums):
            for place, (weight, tree) in enumerate(each):
                spread = terms[tree][1]
                spreads[row, place], starts[row, place] = spread or 1, weight * spread
        features = [[terms[tree][0] for _, tree in each] for each in sums]
        found = population.fit_and_judge(features, starts, self._targets, self.k)
        weights, evidence = found.weights / spreads, found.weights / found.errors
        means = (np.c_[found.ndcg, found.smooth] / len(self.gains)).tolist()
        return [
            Assessed(weights[row, :count].tolist(), evidence[row, :count].tolist(), *means[row])
            for row, count in enumerate(map(len, sums))
        ]

    def values(self, formula: Tree) -> Floats:
        """For the users in `rows`, at each place of their shortlists."""
        found = values(formula, self.column, self._targets.listed)
        whole = np.broadcast_to(found, self._targets.listed.shape).swapaxes(0, 1)
        return whole.reshape(-1, whole.shape[2])[: len(self.rows)]

    def ranking(self, formula: Tree) -> Ints:
        """The top K of the users in `rows`."""
        own = Shortlist(*(each[self.rows] for each in self.shortlist))
        return top(self.values(formula), own, self.k).items

    def _feature(self, term: Tree) -> tuple[Array, float]:
        """A term that is constant or not finite has the spread 0."""

        def computed() -> tuple[Array, float]:
            listed = self._targets.listed
            found = values(term, self.column, listed, self._columns.get)
            feature, spread = population.to_feature(found, listed)
            return feature, float(spread)

        return self._features.get(term, computed)

    @functools.cached_property
    def _targets(self) -> population.Targets:
        parts = self.shortlist.listed, self.gains
        return population.to_targets(*(self._halved(each[self.rows]) for each in parts))

    def _halved(self, rows: Any) -> Any:
        half = population.bucket(-(-len(rows) // 2))
        padded = np.pad(rows, [(0, 2 * half - len(rows)), (0, 0)])
        return np.ascontiguousarray(padded.reshape(half, 2, -1).swapaxes(0, 1))
