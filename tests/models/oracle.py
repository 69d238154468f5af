"""Tiny data, and the models written again in plain NumPy."""

import jax
import numpy as np
from scipy.sparse import csr_array

from smgjax.datasets.holdout import Holdout
from smgjax.models.bags import to_bags
from smgjax.models.interactions import Content, to_interactions

USERS, ITEMS, DIMENSIONS = 13, 17, 8


def small_matrix(users=USERS, items=ITEMS, seed=0):
    """Zeros and ones. User 1 and item 2 have no pair."""
    matrix = (np.random.default_rng(seed).random((users, items)) < 0.3).astype(np.float64)
    matrix[1] = matrix[:, 2] = 0
    return matrix


def sparse(matrix):
    return csr_array(np.asarray(matrix, np.float32))


def communities(users=60, items=48, groups=4, seed=0):
    """Each user has 8 of one group's items, of which 2 are held out. Popularity says little."""
    rng = np.random.default_rng(seed)
    train, held_out = np.zeros((2, users, items))
    for user in range(users):
        chosen = rng.choice(np.arange(user % groups, items, groups), 8, replace=False)
        train[user, chosen[:6]] = held_out[user, chosen[6:]] = 1
    return Holdout(sparse(train), sparse(held_out))


def doubles(tree):
    return jax.tree.map(lambda leaf: np.asarray(leaf, np.float64), tree)


def lightgcn(matrix, users, items, layers):
    degrees = np.outer(matrix.sum(axis=1), matrix.sum(axis=0))
    normalised = matrix / np.sqrt(np.maximum(degrees, 1))
    stages = [(users, items)]
    for _ in range(layers):
        stages.append((normalised @ stages[-1][1], normalised.T @ stages[-1][0]))
    return tuple(np.mean(side, axis=0) for side in zip(*stages, strict=True))


def neighbour_means(matrix, users, items):
    return (
        matrix @ items / np.maximum(matrix.sum(axis=1, keepdims=True), 1),
        matrix.T @ users / np.maximum(matrix.T.sum(axis=1, keepdims=True), 1),
    )


def layer(params, x):
    kernel = params["kernel"]
    return x @ (kernel / np.linalg.norm(kernel, axis=0)) + params.get("bias", 0) / 128


def tower(params, x):
    return np.sqrt(2) * layer(params["output"], layer(params["hidden"], x).clip(0))


def perceptron(params, u, v):
    """With one first layer over the concatenation, as the method is usually written."""
    u, v = np.broadcast_arrays(u, v)
    first = np.concatenate(
        [
            layer({"kernel": params[side]["kernel"]}, np.eye(u.shape[-1]))
            for side in ("user", "item")
        ]
    )
    hidden = (np.concatenate([u, v], axis=-1) @ first + params["user"]["bias"] / 128).clip(0)
    scale = 5 * np.sqrt(u.shape[-1] / hidden.shape[-1])
    for name in ("second", "third"):
        hidden = layer(params[name], hidden).clip(0)
        scale /= np.sqrt(hidden.shape[-1])
    return scale * layer(params["output"], hidden)[..., 0]


LOSSES = {
    "bpr": lambda s: np.log1p(np.exp(s[1:] - s[0])).mean(axis=0),
    "softmax": lambda s: -np.log(np.exp(s[0]) / np.exp(s).sum(axis=0)),
    "hinge": lambda s: np.maximum(0, 1 - s[0] + s[1:]).mean(axis=0),
    "dssm": lambda s: -np.log(np.exp(10 * s[0]) / np.exp(10 * s).sum(axis=0)),
    "siamese": lambda s: np.log1p(np.exp(-10 * (s[0] - s[1]))),
    "none": lambda s: np.zeros_like(s[0]),
}
"""Of scores whose first row is the positive's."""


def slope_along(function, point, direction, step=1e-6):
    """A central difference of a function of a pytree."""
    ahead, behind = (
        function(jax.tree.map(lambda x, d, h=h: x + h * d, point, direction)) for h in (step, -step)
    )
    return (ahead - behind) / (2 * step)


def jiggled(tree, seed, share=0.3):
    """Each array moved by noise of about its own size, so that no symmetry of the start is left."""
    rng = np.random.default_rng(seed)

    def move(leaf):
        leaf = np.asarray(leaf)
        size = leaf.std() or 1
        return (leaf + share * size * rng.standard_normal(leaf.shape)).astype(np.float32)

    return jax.tree.map(move, tree)


def with_bags(on_text):
    """Interactions with every kind of content, and the users' and the items' rows as arrays."""
    rng, matrix = np.random.default_rng(0), small_matrix()
    rows = [rng.random((size, 11)) * (rng.random((size, 11)) < 0.4) for size in (USERS, ITEMS)]
    rows = [
        each / np.linalg.norm(each, axis=1, keepdims=True).clip(1e-9)
        for each in (rows if on_text else [matrix])
    ]
    bags = [to_bags(sparse(each), by_edges=True) for each in rows]
    vectors = tuple(rng.standard_normal((size, DIMENSIONS), np.float32) for size in (USERS, ITEMS))
    data = to_interactions(sparse(matrix), "dense", Content(vectors, *bags))
    return data, rows[0], rows[-1]
