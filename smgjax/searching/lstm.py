"""The LSTM over tokens that the surrogate and the controller share."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx, traverse_util
from jaxtyping import Array, Float, Int
from numpy.typing import NDArray

BATCH = 32
"""The rows of every call, so that no number of formulas asks for a new compilation."""

Params = dict[str, NDArray[np.float32]]
Memory = tuple[Any, Any]


class Widths(NamedTuple):
    tokens: int
    embedding: int
    hidden: int
    outputs: int


class Lstm(nnx.Module):
    """An embedding for each token, one LSTM layer, and a linear output after each token."""

    def __init__(self, widths: Widths, rngs: nnx.Rngs) -> None:
        self.embed = nnx.Embed(widths.tokens, widths.embedding, rngs=rngs)
        self.cell = nnx.OptimizedLSTMCell(widths.embedding, widths.hidden, rngs=rngs)
        self.head = nnx.Linear(widths.hidden, widths.outputs, rngs=rngs)

    def __call__(self, memory: Memory, tokens: Int[Array, " rows"]) -> tuple[Memory, Array]:
        memory, hidden = self.cell(memory, self.embed(tokens))
        return memory, self.head(hidden)


def initial_params(widths: Widths, rng: np.random.Generator) -> Params:
    """Drawn by NumPy, which compiles nothing. Every output starts at zero."""
    params = {name: np.zeros(shape, np.float32) for name, shape in shapes(widths).items()}
    for name, spread in (
        ("embed.embedding", 0.5),
        ("cell.dense_i.kernel", widths.embedding**-0.5),
        ("cell.dense_h.kernel", widths.hidden**-0.5),
    ):
        params[name][:] = rng.normal(0, spread, params[name].shape)
    params["cell.dense_h.bias"][widths.hidden : 2 * widths.hidden] = 1  # The forget gate.
    return params


def shapes(widths: Widths) -> dict[str, tuple[int, ...]]:
    arrays = traverse_util.flatten_dict(nnx.to_pure_dict(_outline(widths)[1]), sep=".")
    return {name: array.shape for name, array in arrays.items()}


def blank_memory(widths: Widths, rows: int) -> Memory:
    zeros = np.zeros((rows, widths.hidden), np.float32)
    return zeros, zeros


def step(
    widths: Widths, params: Any, memory: Memory, tokens: Int[Array, " rows"]
) -> tuple[Memory, Float[Array, "rows outputs"]]:
    nested = traverse_util.unflatten_dict(params, sep=".")
    network: Lstm = nnx.merge(_outline(widths)[0], nested)
    return network(memory, tokens)


def read(
    widths: Widths, params: Any, tokens: Int[Array, "rows length"]
) -> Float[Array, "rows length outputs"]:
    """The outputs after each token."""
    advance = functools.partial(step, widths, params)
    _, outputs = jax.lax.scan(advance, blank_memory(widths, len(tokens)), tokens.T)
    return jnp.swapaxes(outputs, 0, 1)


def batches(rows: NDArray[Any]) -> NDArray[Any]:
    """The rows in batches of `BATCH`, with zeros to fill the last."""
    filler = np.zeros((-len(rows) % BATCH, *rows.shape[1:]), rows.dtype)
    return np.concatenate([rows, filler]).reshape(-1, BATCH, *rows.shape[1:])


@contextlib.contextmanager
def on_cpu() -> Iterator[None]:
    """These networks steer the search, so they must not depend on the device that trains."""
    with jax.default_device(jax.local_devices(backend="cpu")[0]):
        yield


@functools.cache
def _outline(widths: Widths) -> Any:
    return nnx.split(nnx.eval_shape(lambda: Lstm(widths, nnx.Rngs(0))))
