"""A signal as a leaf of a formula: its settings, its fit, and its scores for any histories."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from smgjax.datasets.holdout import Holdout
from smgjax.deadlines import DeadlineError, Tick, unhurried
from smgjax.errors import SmgjaxError
from smgjax.kernels import sparse
from smgjax.kernels.sparse import Floats, Ints
from smgjax.metrics.blends import METRIC, NAME, with_settings
from smgjax.metrics.handmade import COSINE
from smgjax.metrics.scaling import DOT
from smgjax.metrics.tracing import trace
from smgjax.metrics.tree import Tree
from smgjax.settings import suggestion
from smgjax.signals.contract import (
    BLOCK_FLOATS,
    MODEL_NAME,
    Arrays,
    Cost,
    Observed,
    Setting,
    Signal,
    Size,
    UnfitError,
)
from smgjax.signals.histories import RECENCY, Histories
from smgjax.signals.linear import matmul, unit
from smgjax.training import resources
from smgjax.training.components import blamed

Signals = Mapping[str, Signal]
"""The built-in ones, by name. A user's own is the leaf's operator."""


@dataclasses.dataclass(frozen=True)
class Leaf:
    """A tree that is a signal, with that signal. Its settings have been checked."""

    tree: Tree
    signal: Signal

    @classmethod
    def of(cls, tree: Tree, signals: Signals) -> "Leaf":
        own = isinstance(tree.operator, Signal)
        leaf = cls(tree, tree.operator if own else signals[tree.operator.name])  # type: ignore[arg-type]
        for name, value in tree.settings:
            leaf._check(name, value)
        return leaf

    @property
    def ladders(self) -> dict[str, Setting]:
        reads = self.signal.history in ("items", "counts")
        return (RECENCY if reads else {}) | dict(self.signal.settings)

    @functools.cached_property
    def settings(self) -> dict[str, Any]:
        """Every one, with whole numbers as such."""
        found = {name: setting.default for name, setting in self.ladders.items()}
        for name, value in self.tree.settings:
            whole = name != METRIC and _is_whole(self.ladders[name])
            found[name] = int(value) if whole else value
        return found

    @property
    def usual_metric(self) -> Tree:
        """What its vectors name items by."""
        return COSINE if self.signal.cosine else DOT

    @property
    def metric(self) -> Tree:
        return self.settings.get(METRIC, self.usual_metric)

    @property
    def fit_settings(self) -> dict[str, Any]:
        return {name: self.settings[name] for name in self.signal.settings}

    @property
    def recency(self) -> dict[str, float]:
        return {
            n: x for n, x in self.settings.items() if n in RECENCY.keys() - self.signal.settings
        }

    @property
    def fitted_as(self) -> Tree:
        """What all the leaves that can share one fit have in common."""
        return with_settings(self.tree.operator(), self.fit_settings)

    def changed(self, **settings: Any) -> Tree:
        """With those settings, and with no default written out."""
        usual = {name: setting.default for name, setting in self.ladders.items()}
        merged = dict(self.tree.settings) | settings
        return with_settings(
            self.tree, {n: None if x == usual.get(n) else x for n, x in merged.items()}
        )

    def cost(self, size: Size) -> Cost:
        return self.signal.cost(size, **self.fit_settings)

    def refuse_unsuited(self, data: Holdout) -> None:
        if reason := self.signal.unsuited(data):
            raise UnfitError(f"{self.signal.name} cannot be fitted: {reason}.")

    def fit(self, data: Holdout, tick: Tick = unhurried) -> Arrays:
        self.refuse_unsuited(data)
        needed = self.cost(Size.of(data.train)).bytes + 40 * BLOCK_FLOATS
        if needed > (usable := resources.usable_host_bytes()):
            shortfall = resources.shortfall(needed, usable)
            raise UnfitError(f"{self.tree} cannot be fitted: it {shortfall}.")
        with blamed(f"Fitting the signal {self.signal.name}", unless=DeadlineError):
            arrays = self.signal.fit(Observed.of(data, tick), **self.fit_settings)
            if not isinstance(arrays, Mapping):
                raise TypeError(f"it must give arrays by name, not a {type(arrays).__name__}")
            arrays = {
                n: sparse.compact(x) if issparse(x) else np.asarray(x) for n, x in arrays.items()
            }
        if odd := [name for name, each in arrays.items() if each.dtype.kind not in "biuf"]:
            raise SmgjaxError(f"The signal {self.signal.name} gave {odd[0]}, which is no numbers.")
        shape = np.shape(arrays.get("items", ()))
        if self.signal.embed is not None and shape[:-1] != data.train.shape[1:]:
            raise SmgjaxError(
                f"The signal {self.signal.name} has `embed`, so its fit must give `items`, with a "
                f"vector for each of the {data.train.shape[1]:,} items."
            )
        return arrays

    def _check(self, name: str, value: Any) -> None:
        signal, ladders = self.signal.name, self.ladders
        if name == METRIC and self.signal.embed is None:
            raise SmgjaxError(f"{signal} has no vectors, so it takes no formula of u and v.")
        if name == METRIC:
            return
        if name not in ladders:
            known = suggestion(name, ladders) or f" It has: {', '.join(ladders) or 'none'}."
            raise SmgjaxError(f"{signal} has no setting {name}.{known}")
        ladder = ladders[name].ladder
        if ladders[name] == MODEL_NAME:
            fits, wanted = isinstance(value, str), "a word"
        elif isinstance(ladder[0], str):
            fits, wanted = value in ladder, f"one of {', '.join(ladder)}"
        else:
            low, high, whole = min(ladder), max(ladder), _is_whole(ladders[name])
            fits = not isinstance(value, str) and low <= value <= high and not (whole and value % 1)
            wanted = f"a {'whole ' * whole}number from {low:g} to {high:g}"
        if not fits:
            shown = value if isinstance(value, str) else f"{value:g}"
            raise SmgjaxError(f"The {name} of {signal} must be {wanted}, not {shown}.")


def are_filled(leaves: Iterable[Leaf], histories: Histories) -> NDArray[np.bool_]:
    """For each user, whether popular items fill the shortlist. A given list stays as it is."""
    found = np.ones(len(histories), bool)
    for leaf in leaves:
        if leaf.signal.history != "list":
            return np.ones(len(histories), bool)
        found &= np.diff(histories.ranking(leaf.settings.get(NAME)).indptr) == 0
    return found


@dataclasses.dataclass(frozen=True, eq=False)
class Fitted:
    """A leaf with its arrays."""

    leaf: Leaf
    arrays: Arrays

    def scores(self, histories: Histories) -> "Scored":
        reads, name = self.leaf.signal.history, self.leaf.settings.get(NAME)
        if reads in ("query", "list"):
            given = histories.queries if reads == "query" else histories.ranking
            return Scored(self, histories, given(name))
        matrix = histories.matrix(**self.leaf.recency, counts=reads == "counts")
        return Scored(self, histories, matrix)

    @functools.cached_property
    def transposed_items(self) -> jax.Array:
        return jax.device_put(np.ascontiguousarray(self.arrays["items"].T, np.float32))


@dataclasses.dataclass(frozen=True)
class _Cached:
    """Python 3.11's `cached_property` has one lock for all instances, so cores would queue."""

    compute: Callable[[Any], Floats]

    def __get__(self, instance: Any, owner: type) -> Floats:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self.compute.__name__, self.compute(instance))


@dataclasses.dataclass(frozen=True, eq=False)
class Scored:
    """A signal's scores for a block of users. Nothing is computed twice, or before it is read.

    Attributes:
        read: What the signal reads of them.
    """

    fitted: Fitted
    histories: Histories
    read: Any

    @_Cached
    def everywhere(self) -> Floats:
        """Users × items. Of vectors, it is their usual metric."""
        signal, arrays = self.fitted.leaf.signal, self.fitted.arrays
        if signal.cosine:
            return unit(self.vectors) @ arrays["items"].T * arrays["gains"]
        if signal.score is None:
            return np.asarray(matmul(self.vectors, self.fitted.transposed_items))
        with blamed(f"Scoring by the signal {signal.name}, which gives users × items,"):
            found = signal.score(arrays, self.read)
            found = np.asarray(found.toarray() if issparse(found) else found, np.float32)  # type: ignore[attr-defined]
            users, items = len(self.histories), self.histories.width
            _expect_shape(found, (users, items), (1, items), (items,))
            return np.broadcast_to(found, (users, items))

    def at(self, items: Ints) -> Floats:
        """At each user's own items. What is not finite counts as 0."""
        leaf, metric = self.fitted.leaf, self.fitted.leaf.metric
        if leaf.signal.embed is None or (
            metric == leaf.usual_metric and "everywhere" in vars(self)
        ):
            found = np.take_along_axis(self.everywhere, items, axis=1)
        else:
            u, v = self.vectors, self.fitted.arrays["items"]
            parts = sparse.runs(len(u), max(1, 2**18 // (items.shape[1] * u.shape[1])))
            found = np.concatenate([_metric(metric, u[rows], v[items[rows]]) for rows in parts])
            found = found * u.any(axis=1, keepdims=True)
        return np.where(np.isfinite(found), found, 0)

    @_Cached
    def vectors(self) -> Floats:
        """A signal that has `users` keeps them for those it was fitted on, unless rows decay."""
        arrays, signal, users = self.fitted.arrays, self.fitted.leaf.signal, self.histories.users
        assert signal.embed is not None
        with blamed(f"The signal {signal.name}, which gives each user a vector like its items,"):
            u = np.array(signal.embed(arrays, self.read), np.float32)
            _expect_shape(u, (len(users), arrays["items"].shape[1]))
        if "users" in arrays and not any(self.fitted.leaf.recency.values()):
            u[users >= 0] = arrays["users"][users[users >= 0]]
        return u


def _expect_shape(found: Floats, *shapes: tuple[int, ...]) -> None:
    if found.shape not in shapes:
        raise ValueError(f"expected the shape {shapes[0]}, not {found.shape}")


def _metric(metric: Tree, u: Floats, v: Floats) -> Floats:
    if metric == DOT:
        return np.einsum("ud,uid->ui", u, v)
    return np.asarray(_traced(metric)(u[:, None], v))


@functools.lru_cache(maxsize=64)
def _traced(metric: Tree) -> Any:
    return jax.jit(trace(metric))


def _is_whole(setting: Setting) -> bool:
    return all(isinstance(each, int) for each in setting.ladder)
