"""One formula with several seeds under `vmap`, as someone would write it in plain JAX."""

import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from smgjax.datasets.load import load
from smgjax.ranking.measures import judged_users, measure

FORMULA = "cos(add(u, v), project(u, v)) - 0.1 * l1_distance(unit(u), v)"
BATCH, DIMENSIONS, RATE, L2, K = 2048, 64, 1e-3, 1e-4, 20


def _score(u: jax.Array, v: jax.Array) -> jax.Array:
    def unit(x: jax.Array) -> jax.Array:
        return x / jnp.linalg.norm(x, axis=-1, keepdims=True)

    projection = v * (jnp.sum(u * v, -1, keepdims=True) / jnp.sum(v * v, -1, keepdims=True))
    return jnp.sum(unit(u + v) * unit(projection + 1e-12), -1) - 0.1 * jnp.abs(unit(u) - v).sum(-1)


def seeds(data: str, epochs: int, count: int) -> dict[str, Any]:
    """Plain tables. A negative that the user has seen is drawn once more."""
    holdout = load(data).development()
    users, items = holdout.train.shape
    pairs, seen = jnp.stack(holdout.train.nonzero()), jnp.asarray(holdout.train.toarray() > 0)
    optimizer = optax.adam(RATE)

    def loss(table: jax.Array, rows: jax.Array) -> jax.Array:
        user, liked, other = vectors = table[rows]
        ranking = jax.nn.softplus(_score(user, other) - _score(user, liked)).mean()
        return ranking + L2 * jnp.sum(vectors**2) / (2 * BATCH)

    def train(key: jax.Array, pairs: jax.Array, seen: jax.Array) -> jax.Array:
        def step(state: Any, key: jax.Array) -> Any:
            table, opt_state = state
            of_pairs, of_items = jax.random.split(key)
            user, liked = pairs[:, jax.random.randint(of_pairs, (BATCH,), 0, pairs.shape[1])]
            first, second = jax.random.randint(of_items, (2, BATCH), 0, items)
            other = jnp.where(seen[user, first], second, first)
            grads = jax.grad(loss)(table, jnp.stack([user, users + liked, users + other]))
            updates, opt_state = optimizer.update(grads, opt_state)
            return (optax.apply_updates(table, updates), opt_state), None

        first, *_ = keys = jax.random.split(key)
        table = 0.1 * jax.random.normal(first, (users + items, DIMENSIONS))
        keys = jax.random.split(keys[1], epochs * -(-pairs.shape[1] // BATCH))
        return jax.lax.scan(step, (table, optimizer.init(table)), keys)[0][0]

    @jax.jit
    def top(table: jax.Array, judged: jax.Array, seen: jax.Array) -> jax.Array:
        def of_user(user: jax.Array) -> jax.Array:
            scores = jnp.where(seen[user], -jnp.inf, _score(table[user], table[users:]))
            return jax.lax.top_k(scores, K)[1]

        return jax.lax.map(of_user, judged)

    began = time.perf_counter()
    keys = jax.random.split(jax.random.key(0), count)
    tables = jax.jit(jax.vmap(train, (0, None, None)))(keys, pairs, seen).block_until_ready()
    trained, judged = time.perf_counter(), judged_users(holdout.held_out)
    relevant = holdout.held_out[judged]
    found = [measure(np.asarray(top(table, judged, seen)), relevant, K) for table in tables]
    return {
        "training_seconds": trained - began,
        "seconds": time.perf_counter() - began,
        "ndcg": float(np.mean([each[f"ndcg@{K}"].mean() for each in found])),
    }
