"""The training pairs as device arrays, in the forms that encoders and samplers read."""

import dataclasses
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jaxtyping import Array, Int

from smgjax.kernels.calls import Adjacency

Products = Literal["native", "csr", "dense", "edges"]
"""How the graph is multiplied: by the kernels, or by one of three forms in pure JAX."""


class Batch(NamedTuple):
    """Users, and for each a positive item (row 0 of `items`) and any negative ones.

    Attributes:
        key: In training, for an encoder's own noise.
    """

    users: Int[Array, " batch"]
    items: Int[Array, "choices batch"]
    key: Array | None = None


class Content(NamedTuple):
    """What is known of the users and the items, besides their pairs. Any part may be None.

    Attributes:
        vectors: Given embeddings of the queries, and of the documents.
        user_bags: `Bags` of length 1: each query's terms, or each user's history.
        item_bags: The same for each document's terms.
        lexical: Each query's BM25 for each document or, with a `shortlist`, for each on that.
    """

    vectors: tuple[Array, Array] | None = None
    user_bags: Any = None
    item_bags: Any = None
    user_features: Any = None
    lexical: Array | None = None
    shortlist: Array | None = None


_NO_CONTENT = Content()


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Interactions:
    """Who has which item.

    Attributes:
        starts: User i has the pairs from `starts[i]` up to `starts[i + 1]`.
        pair_users: Each pair's user.
        pair_items: Each pair's item, ascending within a user.
        features: Items × the scalar leaves that the data supplies.
        user_rows: Each user's row in a table. Rows are sorted by degree, which keeps the rows
            that are read most together in the cache.
        graph: The pairs as a graph over those rows.
        dense: The graph's users × items block, if `products` is "dense".
        longest: The most items that one user has.
    """

    starts: Array
    pair_users: Array
    pair_items: Array
    features: Array
    user_rows: Array
    item_rows: Array
    graph: Adjacency
    dense: Array | None
    longest: int = dataclasses.field(metadata={"static": True})
    products: Products = dataclasses.field(metadata={"static": True})
    content: Content = _NO_CONTENT

    @property
    def users(self) -> int:
        return len(self.user_rows)

    @property
    def items(self) -> int:
        return len(self.item_rows)

    def features_of(self, batch: Batch) -> Array:
        """The scalar leaves of each of a batch's pairs."""
        lexical, places = self.content.lexical, batch.items
        if self.content.shortlist is not None:
            places = jnp.argmax(self.content.shortlist[batch.users] == places[..., None], axis=-1)
        own = None if lexical is None else lexical[batch.users, places]
        return with_lexical(self.features[batch.items], own)


def with_lexical(features: Array, lexical: Array | None) -> Array:
    """The items' leaves of some pairs, followed by any of the pairs' own."""
    return features if lexical is None else jnp.concatenate([features, lexical[..., None]], -1)


def item_features(train: scipy.sparse.csr_array) -> Any:
    """`popularity`: log(1 + an item's users), as a share of that of the most popular item."""
    logarithms = np.log1p(np.bincount(train.indices, minlength=train.shape[1]))
    return (logarithms / max(logarithms.max(), np.log(2)))[:, None].astype(np.float32)


def to_interactions(
    train: scipy.sparse.csr_array, products: Products, content: Content = _NO_CONTENT
) -> Interactions:
    users, items = train.shape
    degrees = np.diff(train.indptr), np.bincount(train.indices, minlength=items)
    user_order, item_order = (np.argsort(-degree, kind="stable") for degree in degrees)
    block = train[user_order][:, item_order]
    graph = scipy.sparse.block_array([[None, block], [block.T, None]], format="csr")
    graph.sort_indices()
    scale = np.maximum(np.diff(graph.indptr), 1) ** -0.5
    arrays = Interactions(
        starts=train.indptr,
        pair_users=np.repeat(np.arange(users), degrees[0]),  # type: ignore[arg-type]
        pair_items=train.indices,
        features=item_features(train),
        user_rows=np.argsort(user_order),  # type: ignore[arg-type]
        item_rows=users + np.argsort(item_order),
        graph=Adjacency(graph.indptr, graph.indices, scale),
        dense=block.toarray() if products == "dense" else None,
        longest=int(degrees[0].max()),
        products=products,
    )
    narrow = lambda x: x.astype(np.float32 if x.dtype.kind == "f" else np.int32)  # noqa: E731
    return dataclasses.replace(jax.device_put(jax.tree.map(narrow, arrays)), content=content)
