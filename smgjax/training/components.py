"""A user's own operators, encoder and loss: loaded from `FILE.py:NAME`, and tried before use."""

import contextlib
import dataclasses
import functools
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import csr_array

from smgjax.errors import SmgjaxError
from smgjax.metrics import operators as op
from smgjax.metrics.language import PAPER
from smgjax.metrics.tree import Kind, Operator
from smgjax.models.encoder import Encoder, Lookup
from smgjax.models.interactions import Batch, Interactions, to_interactions
from smgjax.models.losses import Loss
from smgjax.settings import suggestion, to_path
from smgjax.training.config import TrainingConfig

T = TypeVar("T")

_PAIRS = (2, 3)
"""The leading axes that a component is tried on."""
_MADE_UP = ((5, 7), (11, 13))
"""The users and the items of the data that an encoder is tried on."""


def with_components(config: TrainingConfig) -> TrainingConfig:
    """The config with every component loaded and checked, and built-in names in lower case."""

    def named(value: Any, kind: type) -> Any:
        if isinstance(value, str) and ":" not in value and not value.endswith(".py"):
            return value.lower()
        return None if value is None else _component(value, kind)

    encoder, loss = named(config.encoder, Encoder), named(config.loss, Loss)
    operators = load_operators(config.operators)
    if isinstance(encoder, Encoder):
        _check_encoder(encoder, config.dimensions)
    if isinstance(loss, Loss):
        _check_loss(loss)
    for operator in (each for each in operators if not each.is_signal):
        _check_operator(operator, config.dimensions)
    return dataclasses.replace(config, encoder=encoder, loss=loss, operators=operators)


def load_operators(given: Any) -> tuple[Operator, ...]:
    listed = given if isinstance(given, list | tuple) else [given]
    operators = tuple(_component(each, Operator) for each in listed)
    PAPER.extended(operators)
    return operators


def _component(value: Any, kind: type[T]) -> T:
    found = load_reference(value) if isinstance(value, str) else value
    if isinstance(found, type) and issubclass(found, kind):
        with blamed(f"{found.__name__}()"):
            found = found()
    if not isinstance(found, kind):
        raise SmgjaxError(f"Expected a smgjax.{kind.__name__}, not {value!r}.")
    return found


def load_reference(reference: str) -> Any:
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py"):
        raise SmgjaxError(f"Expected FILE.py:NAME, not {reference!r}.")
    path = to_path(file, "FILE.py").resolve()
    if not path.is_file():
        raise SmgjaxError(f"There is no file {file}.")
    with blamed(f"Running {file}"):
        module = _module(path, path.read_bytes())
    if not hasattr(module, name):
        raise SmgjaxError(f"{file} does not define {name!r}.{suggestion(name, vars(module))}")
    return getattr(module, name)


@functools.cache
def _module(path: Path, source: bytes) -> ModuleType:
    """Runs a file once for each content, so that its objects keep their compiled code."""
    module = ModuleType(f"user_{path.stem}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    exec(compile(source, path, "exec"), vars(module))  # An import might find stale bytecode.
    return module


@contextlib.contextmanager
def blamed(what: str, unless: type[Exception] = SmgjaxError) -> Iterator[None]:
    """Turns an exception in the user's code into a message, with the exception as its cause."""
    try:
        yield
    except (SmgjaxError, unless):
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:300]
        raise SmgjaxError(f"{what} failed: {type(error).__name__}: {cause}") from error


def _floats(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, jnp.float32)


def _spelled(shapes: Any) -> str:
    if isinstance(shapes, jax.ShapeDtypeStruct):
        return f"{shapes.dtype}{list(shapes.shape)}"
    if isinstance(shapes, tuple | list):
        return f"({', '.join(map(_spelled, shapes))})"
    return "None" if shapes is None else f"a {type(shapes).__name__}"


def _expect(what: str, found: Any, wanted: Any, advice: str) -> None:
    if _spelled(found) != _spelled(wanted):
        raise SmgjaxError(f"{what} must give {_spelled(wanted)}, not {_spelled(found)}. {advice}")


def _check_function(what: str, function: Any, given: list[Any], wanted: Any, advice: str) -> None:
    """Traces a function and its gradient, which compiles nothing."""
    what = f"{what}, given {' and '.join(map(_spelled, given))},"
    with blamed(what):
        _expect(what, jax.eval_shape(function, *given), wanted, advice)
    with blamed(f"{what} has no gradient: it"):
        jax.eval_shape(jax.grad(lambda arguments: function(*arguments).sum()), given)


def _check_loss(loss: Loss) -> None:
    if not isinstance(loss.name, str) or not loss.name.isidentifier():
        raise SmgjaxError(f"A loss's name must be a word, not {loss.name!r}.")
    what = f"The loss {loss.name}"
    if type(loss.negatives) is not int or loss.negatives < 0:
        raise SmgjaxError(f"{what} needs a whole number of negatives, not {loss.negatives!r}.")
    if not isinstance(loss.sharpness, int | float) or not 0 < loss.sharpness < np.inf:
        raise SmgjaxError(f"{what} needs a positive sharpness, not {loss.sharpness!r}.")
    advice = "It is one user's loss: reduce over the negatives, as with jnp.mean."
    _check_function(what, loss.apply, [_floats(), _floats(loss.negatives)], _floats(), advice)


def _check_operator(operator: Operator, dimensions: int) -> None:
    what = f"The operator {operator.name}"
    shapes = {Kind.SCALAR: _floats(*_PAIRS), Kind.VECTOR: _floats(*_PAIRS, dimensions)}
    given = [shapes[kind] for kind in (*operator.inputs, *[Kind.SCALAR] * operator.constant)]
    advice = "Keep the leading axes, and reduce a vector with axis=-1."
    _check_function(what, operator.apply, given, shapes[operator.output], advice)
    with blamed(f"{what} has a `latex` with a place {{}} for each argument, but filling it"):
        operator.latex.format(*"x" * len(given))
    if operator.expand is None or operator.apply is None:
        return

    def gate(applied: Operator, *arguments: Any) -> Any:
        if applied is op.NUMBER:
            return np.full(_PAIRS, arguments[0], np.float32)
        if applied is op.ONES:
            return np.ones((*_PAIRS, dimensions), np.float32)
        return applied.apply(*arguments)  # type: ignore[misc]

    rng = np.random.default_rng(0)
    arguments = [rng.standard_normal(each.shape, np.float32) for each in given]
    with blamed(f"The `expand` of {operator.name}"):
        expanded, defined = op.expand(operator, gate, *arguments), operator.apply(*arguments)
        compared = np.isfinite(defined)
        if not np.allclose(np.asarray(expanded)[compared], defined[compared], 1e-3, 1e-4):
            raise SmgjaxError(f"{what} has an `expand` that gives other values than its `apply`.")


def _check_encoder(encoder: Encoder, dimensions: int) -> None:
    name = type(encoder).__name__
    try:
        hash(encoder)
        dataclasses.fields(encoder)  # type: ignore[arg-type]
    except TypeError:
        raise SmgjaxError(
            f"{name} must be a dataclass with frozen=True, and eq=False if it holds an array."
        ) from None
    with blamed(f"The encoder {name}"):
        tried = [_try_encoder(encoder, *size, dimensions) for size in _MADE_UP]
    if not (tried[0] and tried[1]):
        return
    (vectors, looked_up), (larger, _), (users, items) = tried[0], tried[1], _MADE_UP[0]
    wanted = [_floats(users, dimensions), _floats(items, dimensions)]
    if isinstance(vectors, tuple | list) and len(vectors) == 2:
        for side, each in enumerate(vectors):  # Rows that never change count the user's own data.
            if each == larger[side] and len(getattr(each, "shape", ())) == 2:
                wanted[side] = _floats(each.shape[0], dimensions)
    what = f"{name}.apply, for {users} users and {items} items,"
    _expect(what, vectors, wanted, "Those are every user's vector, and then every item's.")
    if looked_up is not None:
        wanted = [
            _floats(_PAIRS[1], dimensions),
            _floats(*_PAIRS, dimensions),
            _floats(),
            _floats(),
        ]
        what = f"{name}.lookup, for {_PAIRS[1]} users with {_PAIRS[0]} items each,"
        _expect(what, looked_up, wanted, "Those are its u, v, squares and penalty.")


def _try_encoder(encoder: Encoder, users: int, items: int, dimensions: int) -> Any:
    """The shapes of `apply`, and of any `lookup` of its own. None if it refuses made-up data."""

    def run(data: Interactions, batch: Batch) -> tuple[Any, Any]:
        params = encoder.init(jax.random.key(0), data, dimensions)
        overrides = type(encoder).lookup is not Encoder.lookup
        if not overrides:
            return encoder.apply(params, data), None
        *looked_up, penalty = Lookup(*encoder.lookup(params, data, batch))
        return encoder.apply(params, data), (*looked_up, jnp.float32(penalty))

    data = to_interactions(csr_array(np.tri(users, items, 2, np.float32)), "edges")
    batch = Batch(np.zeros(_PAIRS[1], np.int32), np.zeros(_PAIRS, np.int32))  # type: ignore[arg-type]
    try:
        return jax.eval_shape(run, data, batch)
    except jax.errors.JAXTypeError:
        raise
    except (TypeError, ValueError, IndexError, AssertionError):
        return None  # It may hold an array with a row for each of the real items.
