"""Each user's best unseen items, out of all of them.

A formula is ranked in its factored form where that is cheaper. That form can lose digits, so it
only draws up a shortlist, which the formula itself then scores. Users for whom the two disagree by
enough to matter are ranked again by the formula itself.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray
from scipy.sparse import csr_array

from smgjax.deadlines import Tick, unhurried
from smgjax.errors import SmgjaxError
from smgjax.inputs import Tower
from smgjax.kernels import calls
from smgjax.kernels.program import to_program
from smgjax.metrics.circuit import to_circuit
from smgjax.metrics.factoring import factor
from smgjax.metrics.tracing import initial_params
from smgjax.models.interactions import with_lexical
from smgjax.models.scorer import Scorer, TracedScorer, TreeScorer
from smgjax.ranking import blocked, given, products, reranking, traced
from smgjax.ranking.blocked import Query, Top
from smgjax.signals.contract import Arrays, Signal
from smgjax.signals.storing import packed, unpacked

_MARGIN = 6
_ROUNDING = 4e-6
"""Scores that differ by this share are in no true order: the formula's own rounding decides it."""
_TIE_SEED = 0
_MOST_PADDING = 2**20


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
    """The arrays that a candidate's tree reads, and any `towers` that encode new users.

    Attributes:
        signal: If the tree is a signal, what it has fitted, and the users' histories.
    """

    users: Array
    items: Array
    scorer_params: Any
    towers: tuple[Tower, ...] = ()
    signal: Arrays | None = None


def signal_model(arrays: Arrays, histories: csr_array, items: int) -> Model:
    """A signal reads no vectors, so they are a column of zeros."""
    vectors: Any = [np.zeros((rows, 1), np.float32) for rows in (histories.shape[0], items)]
    signal = packed({**arrays, "histories": histories})
    return Model(vectors[0], vectors[1], initial_params(1), signal=signal)


class Ranking(NamedTuple):
    """Users × K items (-1 for none) and scores, and whether no score was NaN or +inf."""

    items: NDArray[np.int32]
    scores: NDArray[np.float32]
    finite: bool


@dataclasses.dataclass(frozen=True)
class Blocks:
    """The users in one call, and about how many floats pure JAX may hold for them at once."""

    users: int = 2048
    floats: int = 2**21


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
    # Never empty, and of one length for validation and the test, as a rule, which then share code.
    room = min(1 << shuffled.nnz.bit_length(), shuffled.nnz + _MOST_PADDING)
    positions = np.pad(shuffled.indices.astype(np.int32), (0, room - shuffled.nnz))
    arrays = order, features[order], shuffled.indptr.astype(np.int32), positions
    return Catalogue(*jax.device_put((*arrays, shortlist, lexical)))


def rank(
    scorer: Scorer | Signal,
    metric: Any,
    model: Model,
    catalogue: Catalogue,
    users: NDArray[np.integer],
    k: int,
    blocks: Blocks = Blocks(),
    tick: Tick = unhurried,
) -> Ranking:
    """The top K for those users. K is cut to the number of items."""
    if k < 1:
        raise SmgjaxError(f"A ranking needs a K of at least 1, not {k}.")
    k = min(int(k), len(catalogue.order))
    if not len(users):
        return Ranking(np.empty((0, k), np.int32), np.empty((0, k), np.float32), True)
    tops: list[Top] = []
    for block, top in ranked_blocks(scorer, metric, model, catalogue, users, k, blocks):
        tops.append(jax.device_get(top))
        tick(len(tops) * len(block) / len(users))
    items, scores, finite = (np.concatenate(part)[: len(users)] for part in zip(*tops, strict=True))
    return Ranking(items, scores, bool(finite.all()))


def ranked_blocks(
    scorer: Scorer | Signal,
    metric: Any,
    model: Model,
    catalogue: Catalogue,
    users: NDArray[np.integer],
    k: int,
    blocks: Blocks,
) -> Iterator[tuple[NDArray[np.int32], Top]]:
    """Blocks of users, all of one size, with their tops on the device. The last one is padded."""
    _check_sizes(model, catalogue, users)
    k, size = min(k, len(catalogue.order)), -(-len(users) // -(-len(users) // blocks.users))
    if isinstance(scorer, Signal):
        assert model.signal is not None and scorer.score is not None
        arrays, score = unpacked(model.signal), scorer.score
        yield from given.ranked_blocks(
            lambda rows: score(arrays, arrays["histories"][rows]), catalogue[:4], users, k
        )
        return
    if not isinstance(scorer, TreeScorer):
        catalogue = catalogue._replace(lexical=None)
    common = (
        scorer,
        k,
        blocks,
        scorer.encode(metric),
        model._replace(towers=(), signal=None),
        catalogue,
    )
    for first in range(0, len(users), size):
        own = users[first : first + size].astype(np.int32)
        block, count = np.resize(own, size), np.int32(len(own))
        if catalogue.shortlist is not None:
            top = _reranked(*common, block)
        elif (form := _factored_form(scorer, metric)) is None:
            top = _direct(*common, block, count)
        else:
            top, doubtful = _shortlisted(*common, block, count, form)
            if len(rows := np.flatnonzero(np.asarray(doubtful)[:count])):
                padded = np.resize(rows, size).astype(np.int32)
                again = _direct(*common, block[padded], np.int32(len(rows)))
                top = _replaced(top, np.where(np.arange(size) < len(rows), padded, size), again)
        yield block, top


def _check_sizes(model: Model, catalogue: Catalogue, users: NDArray[np.integer]) -> None:
    """JAX reads the nearest row for an index that is out of range, which would go unnoticed."""
    known = min(len(model.users), len(catalogue.starts) - 1)
    if len(unknown := users[(users < 0) | (users >= known)]):
        raise SmgjaxError(f"There is no user number {unknown[0]} among {known} users.")
    if len(model.items) != len(catalogue.order):
        raise SmgjaxError(
            f"The model has {len(model.items)} items, but the data has {len(catalogue.order)}."
        )


@functools.lru_cache(maxsize=64)  # A training asks again at each validation.
def _factored_form(scorer: Scorer, metric: Any) -> Any:
    """A program of the kernels, a plan or a traced form. None if the formula itself is as cheap."""
    if not isinstance(scorer, TreeScorer):
        return None
    circuit = to_circuit(metric, expand=True)
    if isinstance(scorer, TracedScorer):
        return traced.cheapest_form(circuit)
    if not scorer.native:
        return products.cheapest_plan(circuit)
    factored = factor(circuit, guarded=True)
    return None if factored == circuit else to_program(factored)


def _compiled(function: Callable[..., Any]) -> Any:
    """With the first three arguments static, and in full precision, as a GPU's default is not."""
    exact = jax.default_matmul_precision("highest")(function)
    return jax.jit(exact, static_argnums=(0, 1, 2))


@_compiled
def _direct(
    scorer: Scorer,
    k: int,
    blocks: Blocks,
    program: Any,
    model: Model,
    catalogue: Catalogue,
    users: Array,
    count: Array,
) -> Top:
    query, params = _query(model, catalogue, users, count), model.scorer_params
    if isinstance(scorer, TreeScorer) and scorer.native:
        return _as_items(_native(program, params, query, k), catalogue)
    pairs = max(1, blocks.floats // scorer.floats_per_pair(query.items.shape[1]))
    at_once = min(len(users), int(pairs**0.5), max(1, blocks.floats // len(query.items)))

    def rows(u: Array, *lexical: Array) -> Array:
        grid = functools.partial(scorer.grid, program, params, u)
        of_items = query.items, query.features, *(each.T for each in lexical)
        return blocked.in_blocks(grid, of_items, pairs // at_once)

    return _as_items(blocked.top_k(rows, (query.users,), query, k, at_once), catalogue)


@_compiled
def _shortlisted(
    scorer: TreeScorer,
    k: int,
    blocks: Blocks,
    program: Any,
    model: Model,
    catalogue: Catalogue,
    users: Array,
    count: Array,
    form: Any,
) -> tuple[Top, Array]:
    query, params = _query(model, catalogue, users, count), model.scorer_params
    longer = min(k + _MARGIN, len(query.items))
    at_once = max(1, blocks.floats // products.REGISTERS // len(query.items))
    if scorer.native:
        shortlist = _native(form, params, query, longer)
    else:
        score_rows = traced.score_rows if isinstance(form, traced.Form) else products.score_rows
        rows, of_users = score_rows(form, params, query, blocks.floats)
        shortlist = blocked.top_k(rows, of_users, query, longer, at_once)
    columns = blocks.floats // len(users) // scorer.floats_per_pair(query.items.shape[1])
    score = functools.partial(scorer.score, program, params)
    top, doubtful = _rescore(score, query, shortlist, k, 1 if scorer.native else max(1, columns))
    return _as_items(top, catalogue), doubtful


@_compiled
def _reranked(
    scorer: Scorer,
    k: int,
    _: Blocks,
    program: Any,
    model: Model,
    catalogue: Catalogue,
    users: Array,
) -> Top:
    def items(positions: Array) -> tuple[Array, Array]:
        return model.items[catalogue.order[positions]], catalogue.features[positions]

    assert catalogue.shortlist is not None
    score = functools.partial(scorer.score, program, model.scorer_params)
    listed = catalogue.shortlist[users], _rows(catalogue.lexical, users)
    return _as_items(reranking.top_k(score, model.users[users], items, *listed, k), catalogue)


@jax.jit
def _replaced(top: Top, rows: Array, again: Top) -> Top:
    return jax.tree.map(lambda old, new: old.at[rows].set(new, mode="drop"), top, again)


def _query(model: Model, catalogue: Catalogue, users: Array, count: Array) -> Query:
    spans = jnp.stack([catalogue.starts[users], catalogue.starts[users + 1]], axis=1)
    vectors = model.users[users], model.items[catalogue.order]
    lexical = _rows(catalogue.lexical, users)
    return Query(*vectors, catalogue.features, spans, catalogue.seen, count, lexical)


def _as_items(top: Top, catalogue: Catalogue) -> Top:
    return jnp.where(top[0] < 0, -1, catalogue.order[top[0]]), top[1], top[2]


def _rows(array: Array | None, rows: Array) -> Array | None:
    return None if array is None else array[rows]


def _native(program: Any, params: Any, query: Query, k: int) -> Top:
    items, seen = (query.items, query.features), (query.spans, query.seen)
    return calls.top_k(program, params, query.users, items, seen, query.count, k, query.lexical)


def _rescore(
    score: Callable[..., Array], query: Query, shortlist: Top, k: int, columns_at_once: int
) -> tuple[Top, Array]:
    """The shortlist in its true order, and the users whose true top K might lie outside it."""
    items, rough, finite = shortlist

    def scored(columns: Array) -> Array:
        lexical = None if query.lexical is None else query.lexical[jnp.arange(len(items)), columns]
        features = with_lexical(query.features[columns], lexical)
        return score(query.users, query.items[columns], features).T

    exact = blocked.in_blocks(scored, (items.T,), columns_at_once)
    listed = items >= 0
    exact = jnp.where(listed, jnp.where(exact == 0, 0, exact), -jnp.inf)
    error = jnp.max(jnp.where(listed, jnp.abs(exact - rough), 0), axis=1)
    lowered, items = jax.lax.sort((-exact, items), num_keys=2)
    last = -lowered[:, k - 1]
    sure = last + _ROUNDING * jnp.abs(rough[:, -1]).clip(max=1e30) >= rough[:, -1] + 4 * error
    sure &= finite & jnp.isfinite(error)
    # An unseen item is left off a shortlist that has room only if its rough score overflowed.
    unseen = len(query.items) - (query.spans[:, 1] - query.spans[:, 0])
    sure &= listed.sum(axis=1) >= jnp.minimum(unseen, listed.shape[1])
    return (items[:, :k], -lowered[:, :k], finite), ~sure
