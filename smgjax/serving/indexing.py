"""The vectors that an index holds, and how much of the model's top K they find."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from smgjax.blending.shortlists import LENGTH
from smgjax.datasets.retrieval.pools import best
from smgjax.errors import SmgjaxError
from smgjax.metrics import operators as op
from smgjax.metrics.parsing import parse
from smgjax.metrics.scaling import DOT
from smgjax.metrics.separation import Separation, separate
from smgjax.metrics.simplifying import frozen, simplify
from smgjax.metrics.tracing import FormulaParams, initial_params, trace
from smgjax.metrics.tree import Depends, Tree
from smgjax.ranking.full import Model
from smgjax.serving.config import ExportConfig
from smgjax.serving.results import Recall
from smgjax.serving.served import Served

ENOUGH = 0.99
"""The recall that a depth is chosen for."""

ROUNDING = 1e-5
"""Scores that are within this share of a list's largest count as tied."""

_DEPTHS = (1, 2, 5, 10, 20, 50)
_SCORES_AT_ONCE, _ROWS_AT_ONCE = 2**24, 1024
# Training may as well put a user's items opposite the user as beside them.
_PLAIN = (
    *("dot(u, v)", "cos(u, v)", "-l2_distance(u, v)"),
    *("-dot(u, v)", "-cos(u, v)", "-l2_norm(add(u, v))"),
)
_SQUARED = {op.L1_DISTANCE: op.L2_DISTANCE, op.L1_NORM: op.L2_NORM}

Floats = NDArray[np.float32]
Places = NDArray[np.integer]


class Sample(NamedTuple):
    """Some users, and the model's top K for them.

    Attributes:
        as_good: For a model of signals, each user's top K and the items that tie with its last.
    """

    users: Places
    top: Places
    as_good: Sequence[Places] | None = None


@dataclasses.dataclass(frozen=True)
class Retrieval:
    """The inner product of `separation` ranks as `formula`.

    Attributes:
        depth: None if that is the model's own formula, which then needs no reranking.
    """

    formula: Tree
    separation: Separation
    depth: int | None = None
    recalls: tuple[Recall, ...] = ()


def draw_sample(served: Served, config: ExportConfig, *, rest: bool = False) -> Sample:
    """With `rest`, other users, as far as there are enough."""
    users = np.random.default_rng(0).permutation(np.flatnonzero(served.saved.trained))
    users = (users[::-1] if rest else users)[: config.sample]
    if not served.of_signals:
        return Sample(users, served.top(users, config.k).items)
    items, scores, _ = served.top(users, max(config.k, LENGTH))
    scores = np.where(items >= 0, scores, 0)
    last = np.min(scores[:, : config.k], axis=1, where=items[:, : config.k] >= 0, initial=np.inf)
    least = last - ROUNDING * np.abs(scores).max(axis=1)
    good = (items >= 0) & (scores >= least[:, None])
    return Sample(users, items[:, : config.k], list(map(np.compress, good, items)))


def choose_retrieval(
    served: Served, config: ExportConfig, sample: Sample, model: Served | None = None
) -> Retrieval:
    """A stand-in for a formula that does not separate is chosen apart from `sample`.

    Args:
        model: What the vectors are to retrieve for, if that is not their own formula.
    """
    tree = frozen(served.trained_tree)
    if isinstance(own := separate(tree), Separation):
        return Retrieval(tree, own)
    depths = _depths(served, config)
    others, options = draw_sample(model or served, config, rest=True), []
    dense = _without_lexical(tree)
    for formula in dict.fromkeys([*map(parse, _PLAIN), *(_eased(dense, each) for each in (1, 2))]):
        if isinstance(found := separate(formula), Separation):
            options.append(Retrieval(formula, found))
    chosen = max(options, key=lambda each: sum(recalls(served, each.separation, others, depths)))
    measured = recall_by_depth(served, chosen.separation, config, sample)
    least = next((each.depth for each in measured if each.recall >= ENOUGH), depths[-1])
    return dataclasses.replace(chosen, depth=config.depth or least, recalls=measured)


def recall_by_depth(
    served: Served, separation: Separation, config: ExportConfig, sample: Sample
) -> tuple[Recall, ...]:
    depths = _depths(served, config)
    return tuple(map(Recall, depths, recalls(served, separation, sample, depths)))


def _depths(served: Served, config: ExportConfig) -> list[int]:
    wanted = {*(config.k * each for each in _DEPTHS), max(config.depth or 0, config.k)}
    return sorted({min(each, len(served.saved.item_ids)) for each in wanted})


def _without_lexical(tree: Tree) -> Tree:
    places = [path for path, node in tree.walk() if node.operator is op.LEXICAL]
    for path in places:
        tree = tree.graft(path, op.NUMBER(constant=0))
    return simplify(tree) if places else tree


def _eased(tree: Tree, power: int) -> Tree:
    """The formula with L2 lengths, to that power, wherever a length reads both sides."""
    if tree.depends & Depends.PAIR != Depends.PAIR:
        return tree
    children = tuple(_eased(child, power) for child in tree.children)
    if power == 2 and tree.operator in (op.TANH, op.SOFTPLUS, op.SYMLOG, op.SQRT):
        return children[0]
    eased = Tree(_SQUARED.get(tree.operator, tree.operator), children, tree.constant)
    return op.SQUARE(eased) if power == 2 and eased.operator in _SQUARED.values() else eased


def query_vectors(served: Served, separation: Separation, users: Places) -> Floats:
    rows = np.asarray(served.saved.model.users)[users]
    return _mapped(
        served, separation.query, rows, rows, served.saved.features[np.zeros_like(users)]
    )


def item_vectors(served: Served, separation: Separation) -> Floats:
    rows = np.asarray(served.saved.model.items)
    return _mapped(served, separation.item, rows, rows, served.saved.features)


def as_inner_product(served: Served, separation: Separation) -> tuple[Served, Separation]:
    """The model whose vectors are the transformed ones, and whose formula is their dot product."""
    users = query_vectors(served, separation, np.arange(len(served.saved.model.users)))
    model: Any = users, item_vectors(served, separation), initial_params(users.shape[1])
    saved = dataclasses.replace(served.saved, model=Model(*model))
    return dataclasses.replace(served, saved=saved, tree=DOT), Separation((op.U(),), (op.V(),))


def finite(vectors: Floats) -> Floats:
    if not np.isfinite(vectors).all():
        raise SmgjaxError(
            "The formula's transformed vectors overflow, so no index can hold them. "
            "--to=numpy scores with the formula itself."
        )
    return vectors


def recalls(
    served: Served, separation: Separation, sample: Sample, depths: Sequence[int]
) -> list[float]:
    """The agreement of an exact search for so many unseen items, followed by reranking.

    A formula that reads `lexical` also gets as many of the top by BM25.
    """
    sources = [list(_nearest(served, separation, sample.users, max(depths)))]
    if served.reads_lexical:
        sources.append([_leading(served.lexical(user), max(depths)) for user in sample.users])
    good = [_as_good(served, sample, each) for each in sources]

    def hits(place: int, depth: int) -> int:
        own = (f[place][:depth][g[place][:depth]] for f, g in zip(sources, good, strict=True))
        return len(np.unique(np.concatenate(list(own))))

    return [_share(sample, [hits(i, depth) for i in range(len(sample.users))]) for depth in depths]


def retrieved(served: Served, separation: Separation, users: Places, depth: int) -> list[Places]:
    """What `recalls` reranks at that depth."""
    found = list(_nearest(served, separation, users, depth))
    if not served.reads_lexical:
        return found
    return [np.r_[x, _leading(served.lexical(n), depth)] for x, n in zip(found, users, strict=True)]


def agreement(served: Served, sample: Sample, found: Sequence[Places]) -> float:
    """The share of the model's top K that is among each user's `found` items."""
    good = _as_good(served, sample, [np.unique(each) for each in found])
    return _share(sample, [int(each.sum()) for each in good])


def _leading(scores: Floats, count: int) -> Places:
    top = best(scores, count)
    return top[np.argsort(-scores[top], kind="stable")]


def _nearest(served: Served, separation: Separation, users: Places, depth: int) -> Iterator[Places]:
    queries, items = query_vectors(served, separation, users), item_vectors(served, separation)
    step = max(1, _SCORES_AT_ONCE // len(items))
    for first in range(0, len(users), step):
        with np.errstate(all="ignore"):
            block = queries[first : first + step] @ items.T
        for user, scores in zip(users[first:], block, strict=False):
            scores[served.hidden_from(user)] = -np.inf
            top = _leading(scores, depth)
            yield top[scores[top] > -np.inf]


def _as_good(served: Served, sample: Sample, found: Sequence[Places]) -> list[NDArray[np.bool_]]:
    """Which items are in the model's top K, or are unseen and score no lower than its last."""
    if sample.as_good is not None:
        return list(map(np.isin, found, sample.as_good))
    users, items = map(np.asarray, served.saved.model[:2])
    formula, flags = (frozen(served.trained_tree),), []
    for user, top, own in zip(sample.users, sample.top, found, strict=True):
        top = top[top >= 0]
        both = np.concatenate([own, top]).astype(int)
        features = served.saved.features[both]
        features = np.c_[features, served.lexical(user)[both]] if served.reads_lexical else features
        pairs = users[np.full(len(both), user)], items[both], features
        scores, theirs = np.split(_mapped(served, formula, *pairs)[:, 0], [len(own)])
        tied = (scores >= theirs.min(initial=np.inf)) & ~np.isin(own, served.hidden_from(user))
        flags.append(np.isin(own, top) | tied)
    return flags


def _share(sample: Sample, found: Sequence[int]) -> float:
    wanted = (sample.top >= 0).sum(axis=1)
    hits = np.minimum(found, wanted)
    return float(hits.sum() / wanted.sum()) if wanted.any() else 1.0


def _mapped(served: Served, parts: tuple[Tree, ...], *rows: Floats) -> Floats:
    """Frozen parts' values side by side, for rows of u, v and features. One shape is compiled."""
    params, blocks = served.saved.model.scorer_params, []
    for first in range(0, max(len(rows[0]), 1), _ROWS_AT_ONCE):
        block = [each[first : first + _ROWS_AT_ONCE] for each in rows]
        padded = (np.resize(each, (_ROWS_AT_ONCE, each.shape[1])) for each in block)
        blocks.append(np.asarray(_values(parts, params, *padded))[: len(block[0])])
    return np.concatenate(blocks)


@functools.partial(jax.jit, static_argnums=0)
def _values(
    parts: tuple[Tree, ...], params: FormulaParams, u: Any, v: Any, features: Any
) -> jax.Array:
    with jax.default_matmul_precision("highest"):
        return jnp.column_stack([trace(part)(u, v, params, features) for part in parts])
