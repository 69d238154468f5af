"""Each user's best unseen items, out of all of them.

A formula is ranked in its factored form where that is cheaper. That form can lose digits, so it
only draws up a shortlist, which the formula itself then scores. Users for whom the two disagree by
enough to matter are ranked again by the formula itself.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray
from scipy.sparse import csr_array

from smgjax.errors import SmgjaxError
from smgjax.inputs import Tower
from smgjax.kernels import calls
from smgjax.kernels.program import to_program
from smgjax.metrics.circuit import to_circuit
from smgjax.metrics.factoring import factor
from smgjax.models.interactions import with_lexical
from smgjax.models.scorer import FormulaScorer, Scorer
from smgjax.ranking import blocked, products, reranking
from smgjax.ranking.blocked import Query, Top

_MARGIN = 6
_TIE_SEED = 0


class Catalogue(NamedTuple):
    """The items in a fixed random order, which settles ties without favouring low ids.

    Attributes:
        order: The item at each position.
        starts: User i has seen the positions from `seen[starts[i]]` up to `seen[starts[i + 1]]`.
        shortlist: For each user, the only positions that are ranked, and -1 for none.
        lexical: For each user, BM25 at each position or, with a shortlist, at each of its places.
    """

    order: Array
    features: Array
    starts: Array
    seen: Array
    shortlist: Array | None = None
    lexical: Array | None = None


class Model(NamedTuple):
    """What a ranking needs of a trained candidate, and any `towers` that encode new users."""

    users: Array
    items: Array
    scorer_params: Any
    towers: tuple[Tower, ...] = ()


class Ranking(NamedTuple):
    """Users × K items (-1 for none) and scores, and whether no score was NaN or +inf."""

    items: NDArray[np.int32]
    scores: NDArray[np.float32]
    finite: bool


@dataclasses.dataclass(frozen=True)
class Blocks:
    """The users in one call, and about how many floats pure JAX may hold for them at once."""

    users: int = 2048
    floats: int = 2**23


def tie_order(items: int, copies: Sequence[Sequence[int]] = ()) -> NDArray[np.int32]:
    """A fixed random order, in which each group of `copies` keeps its own.

    Every formula ties on copies of a document, so trec_eval's order for them favours none, and
    gives the figures that others publish.
    """
    order = np.random.default_rng(_TIE_SEED).permutation(items).astype(np.int32)
    places = np.argsort(order) if copies else order
    for group in copies:
        order[np.sort(places[list(group)])] = group
    return order


def to_catalogue(
    seen: csr_array,
    features: NDArray[np.float32],
    shortlist: NDArray[np.int32] | None = None,
    lexical: NDArray[np.float32] | None = None,
    copies: Sequence[Sequence[int]] = (),
) -> Catalogue:
    """What is `seen` is never ranked, even if it is on a shortlist."""
    order = tie_order(seen.shape[1], copies)
    if shortlist is not None:
        owners = np.repeat(np.arange(len(shortlist)), shortlist.shape[1])
        hidden = seen[owners, shortlist.clip(0).ravel()].reshape(shortlist.shape) != 0
        positions = np.argsort(order)[shortlist]
        shortlist = np.where(hidden | (shortlist < 0), -1, positions).astype(np.int32)
    elif lexical is not None:
        lexical = lexical.take(order, axis=1)
    shuffled = seen[:, order]
    shuffled.sort_indices()
    positions = np.append(shuffled.indices, 0).astype(np.int32)  # Never an empty array.
    arrays = order, features[order], shuffled.indptr.astype(np.int32), positions
    return Catalogue(*jax.device_put((*arrays, shortlist, lexical)))


def rank(
    scorer: Scorer,
    metric: Any,
    model: Model,
    catalogue: Catalogue,
    users: NDArray[np.integer],
    k: int,
    blocks: Blocks = Blocks(),
) -> Ranking:
    """The top K for those users. K is cut to the number of items."""
    if k < 1:
        raise SmgjaxError(f"A ranking needs a K of at least 1, not {k}.")
    k = min(int(k), len(catalogue.order))
    if not len(users):
        return Ranking(np.empty((0, k), np.int32), np.empty((0, k), np.float32), True)
    _check_sizes(model, catalogue, users)
    program, model = scorer.encode(metric), model._replace(towers=())
    if not isinstance(scorer, FormulaScorer):
        catalogue = catalogue._replace(lexical=None)
    if catalogue.shortlist is None:
        top = functools.partial(_rank_block, scorer, k, blocks, program, _shortcut(scorer, metric))
    else:
        top = functools.partial(_rerank_block, scorer, k, program)
    size = -(-len(users) // -(-len(users) // blocks.users))
    parts = []
    for first in range(0, len(users), size):
        block = users[first : first + size].astype(np.int32)
        padded, count = np.resize(block, size), np.int32(len(block))
        parts.append([np.asarray(each)[:count] for each in top(model, catalogue, padded, count)])
    items, scores, finite = map(np.concatenate, zip(*parts, strict=True))
    return Ranking(items, scores, bool(finite.all()))


def _check_sizes(model: Model, catalogue: Catalogue, users: NDArray[np.integer]) -> None:
    """JAX reads the nearest row for an index that is out of range, which would go unnoticed."""
    known = min(len(model.users), len(catalogue.starts) - 1)
    if len(unknown := users[(users < 0) | (users >= known)]):
        raise SmgjaxError(f"There is no user number {unknown[0]} among {known} users.")
    if len(model.items) != len(catalogue.order):
        raise SmgjaxError(
            f"The model has {len(model.items)} items, but the data has {len(catalogue.order)}."
        )


class _Shortcut(NamedTuple):
    """A formula's factored form. It has the same shapes whether or not it is `used`."""

    form: Any
    used: Any


@functools.lru_cache(maxsize=64)  # A training asks again at each validation.
def _shortcut(scorer: Scorer, metric: Any) -> _Shortcut | None:
    if not isinstance(scorer, FormulaScorer):
        return None
    circuit = to_circuit(metric, expand=True)
    factored = factor(circuit, guarded=True)
    if scorer.native:
        return _Shortcut(to_program(factored), np.bool_(factored != circuit))
    plan = products.to_plan(factored)
    return _Shortcut(plan or products.idle_plan(), np.bool_(plan is not None))


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _rank_block(
    scorer: Scorer,
    k: int,
    blocks: Blocks,
    program: Any,
    shortcut: _Shortcut | None,
    model: Model,
    catalogue: Catalogue,
    users: Array,
    count: Array,
) -> Top:
    spans = jnp.stack([catalogue.starts[users], catalogue.starts[users + 1]], axis=1)
    vectors = model.users[users], model.items[catalogue.order]
    lexical = _rows(catalogue.lexical, users)
    query = Query(*vectors, catalogue.features, spans, catalogue.seen, count, lexical)
    params = model.scorer_params

    def direct(query: Query) -> Top:
        return _direct(scorer, program, params, query, k, blocks)

    def checked() -> tuple[Top, Array]:
        assert shortcut is not None and isinstance(scorer, FormulaScorer)
        longer = min(k + _MARGIN, len(query.items))
        shortlist = _factored(scorer, shortcut.form, params, query, longer, blocks)
        return _rescore(functools.partial(scorer.score, program, params), query, shortlist, k)

    def unranked() -> tuple[Top, Array]:
        return blocked.nothing(len(users), k), jnp.ones(len(users), bool)

    with jax.default_matmul_precision("highest"):
        if shortcut is None:
            top = direct(query)
        else:
            top, doubtful = jax.lax.cond(shortcut.used, checked, unranked)
            top = _redo(direct, query, top, doubtful & (jnp.arange(len(users)) < count))
    return jnp.where(top[0] < 0, -1, catalogue.order[top[0]]), top[1], top[2]


@functools.partial(jax.jit, static_argnums=(0, 1))
def _rerank_block(
    scorer: Scorer, k: int, program: Any, model: Model, catalogue: Catalogue, users: Array, _: Array
) -> Top:
    def items(positions: Array) -> tuple[Array, Array]:
        return model.items[catalogue.order[positions]], catalogue.features[positions]

    assert catalogue.shortlist is not None
    score = functools.partial(scorer.score, program, model.scorer_params)
    listed = catalogue.shortlist[users], _rows(catalogue.lexical, users)
    with jax.default_matmul_precision("highest"):
        top = reranking.top_k(score, model.users[users], items, *listed, k)
    return jnp.where(top[0] < 0, -1, catalogue.order[top[0]]), top[1], top[2]


def _rows(array: Array | None, rows: Array) -> Array | None:
    return None if array is None else array[rows]


def _native(program: Any, params: Any, query: Query, k: int) -> Top:
    items, seen = (query.items, query.features), (query.spans, query.seen)
    return calls.top_k(program, params, query.users, items, seen, query.count, k, query.lexical)


def _direct(scorer: Scorer, program: Any, params: Any, query: Query, k: int, blocks: Blocks) -> Top:
    if isinstance(scorer, FormulaScorer) and scorer.native:
        return _native(program, params, query, k)
    pairs = max(1, blocks.floats // scorer.floats_per_pair(query.items.shape[1]))
    users = min(len(query.users), int(pairs**0.5), max(1, blocks.floats // len(query.items)))

    def rows(u: Array, *lexical: Array) -> Array:
        grid = functools.partial(scorer.grid, program, params, u)
        of_items = query.items, query.features, *(each.T for each in lexical)
        return blocked.in_blocks(grid, of_items, pairs // users)

    return blocked.top_k(rows, query, k, users)


def _factored(
    scorer: FormulaScorer, form: Any, params: Any, query: Query, k: int, blocks: Blocks
) -> Top:
    if scorer.native:
        return _native(form, params, query, k)
    rows = products.score_rows(form, params, query.items, query.features)
    return blocked.top_k(
        rows, query, k, max(1, blocks.floats // products.REGISTERS // len(query.items))
    )


def _rescore(
    score: Callable[..., Array], query: Query, shortlist: Top, k: int
) -> tuple[Top, Array]:
    """The shortlist in its true order, and the users whose true top K might lie outside it."""
    items, rough, finite = shortlist

    def scored(column: Array) -> Array:
        lexical = None if query.lexical is None else query.lexical[jnp.arange(len(items)), column]
        features = with_lexical(query.features[column], lexical)
        return score(query.users, query.items[column], features)[0]

    exact = jax.lax.map(scored, items.T[:, None]).T
    listed = items >= 0
    exact = jnp.where(listed, jnp.where(exact == 0, 0, exact), -jnp.inf)
    error = jnp.max(jnp.where(listed, jnp.abs(exact - rough), 0), axis=1)
    lowered, items = jax.lax.sort((-exact, items), num_keys=2)
    sure = finite & (-lowered[:, k - 1] >= rough[:, -1] + 4 * error) & jnp.isfinite(error)
    # An unseen item is left off a shortlist that has room only if its rough score overflowed.
    unseen = len(query.items) - (query.spans[:, 1] - query.spans[:, 0])
    sure &= listed.sum(axis=1) >= jnp.minimum(unseen, listed.shape[1])
    return (items[:, :k], -lowered[:, :k], finite), ~sure


def _redo(direct: Callable[[Query], Top], query: Query, top: Top, doubtful: Array) -> Top:
    def again() -> Top:
        size = len(doubtful)
        (rows,) = jnp.nonzero(doubtful, size=size, fill_value=size)
        own = {name: _rows(getattr(query, name), rows) for name in ("users", "spans", "lexical")}
        found = direct(query._replace(**own, count=doubtful.sum()))  # type: ignore[arg-type]
        return jax.tree.map(lambda old, new: old.at[rows].set(new, mode="drop"), top, found)

    # A count of zero is not enough: XLA moves a lone block's work out of the loop that skips it.
    return jax.lax.cond(doubtful.any(), again, lambda: top)
