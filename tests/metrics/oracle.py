"""Every operator in plain NumPy and float64, and the random formulas that tests share."""

import itertools

import numpy as np

from smgjax.metrics.language import PAPER, WIDE
from smgjax.metrics.printing import to_text
from smgjax.metrics.sampling import random_tree_of_any_size

ZERO = 1e-12


def _over(a, b):
    a, b = np.broadcast_arrays(a, b)
    return np.divide(a, b, out=np.zeros(a.shape), where=~(np.abs(b) <= ZERO))


def _dot(a, b):
    return np.einsum("...i,...i->...", a, b)


def _length(a):
    length = np.linalg.norm(a, axis=-1)
    return np.where(length <= ZERO, 0, length)


DEFINITIONS = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "hadamard": lambda a, b: a * b,
    "project": lambda a, b: _over(_dot(a, b), _dot(b, b))[..., None] * b,
    "unit": lambda a: _over(a, _length(a)[..., None]),
    "scale": lambda a, c: c * a,
    "neg": lambda a: -a,
    "dot": _dot,
    "cos": lambda a, b: _over(_dot(a, b), _length(a) * _length(b)),
    "l1_distance": lambda a, b: np.linalg.norm(a - b, 1, axis=-1),
    "l2_distance": lambda a, b: _length(a - b),
    "l1_norm": lambda a: np.linalg.norm(a, 1, axis=-1),
    "l2_norm": _length,
    "plus": lambda a, b: a + b,
    "minus": lambda a, b: a - b,
    "times": lambda a, b: a * b,
    "divide": _over,
    "power": lambda a, b: np.where(np.abs(a) <= ZERO, 0, np.maximum(np.abs(a), ZERO) ** b),
    "negate": lambda a: -a,
    "square": lambda a: a * a,
    "sqrt": lambda a: np.where(a <= ZERO**2, 0, np.sqrt(np.abs(a))),
    "tanh": np.tanh,
    "softplus": lambda a: np.logaddexp(0, a),
    "symlog": lambda a: np.sign(a) * np.log1p(np.abs(a)),
}


def _leaves(u, v, params, features):
    u, v = np.broadcast_arrays(np.asarray(u, float), np.asarray(v, float))
    offsets, weights = (np.zeros(100), 1.0) if params is None else params
    popularity = 0.0 if features is None else np.asarray(features, float)[..., 0]
    lexical = np.asarray(features, float)[..., 1] if np.shape(features)[-1:] == (2,) else 0.0
    return np.asarray(offsets, float), {
        "u": u,
        "v": v,
        "ones": np.ones_like(u),
        "weights": np.ones_like(u) * np.asarray(weights, float),
        "popularity": np.ones(u.shape[:-1]) * popularity,
        "lexical": np.ones(u.shape[:-1]) * lexical,
    }


def evaluate(tree, u, v, params=None, features=None, *, extra=None, noise=0.0, seed=0):
    """The tree's value. `noise` is a random relative error put on the result of every node."""
    offsets, leaves = _leaves(u, v, params, features)
    definitions, slots = DEFINITIONS | (extra or {}), itertools.count()
    rng = np.random.default_rng(seed)

    def value(node):
        name, arguments = node.operator.name, [value(child) for child in node.children]
        if name in ("number", "learned"):
            offset = offsets[next(slots)] if name == "learned" else 0
            result = np.full(leaves["popularity"].shape, node.constant + offset)
        elif name in leaves:
            result = leaves[name]
        else:
            result = definitions[name](*arguments, *[node.constant] * node.operator.constant)
        return result * (1 + noise * rng.uniform(-1, 1, result.shape)) if noise else result

    with np.errstate(all="ignore"):
        return value(tree)


def with_tolerance(tree, *inputs, rounding=2e-7, **options):
    """The value, and how far from it a right answer may lie, given that much rounding.

    The tolerance is the spread under simulated rounding, so it is wide only where the formula is
    ill-conditioned. It is infinite where a node overflows or underflows float32 when squared.
    """
    exact = evaluate(tree, *inputs, **options)
    runs = [evaluate(tree, *inputs, noise=rounding, seed=seed, **options) for seed in range(4)]
    with np.errstate(all="ignore"):
        tolerance = 20 * (np.abs(runs - exact).max(axis=0) + rounding * np.abs(exact)) + 1e-30
        for _, node in tree.walk():
            if node.operator.name in ("power", "square", "softplus", "divide"):
                size = np.abs(evaluate(node, *inputs, **options))
                tolerance[~((size == 0) | ((size > 1e-18) & (size < 1e18)))] = np.inf
    return exact, np.where(np.isfinite(tolerance), tolerance, np.inf)


def assert_close(found, exact, tolerance, label=""):
    """Checks the values, and says whether the tolerance was tight enough for that to mean much."""
    with np.errstate(invalid="ignore"):
        wrong = np.isfinite(tolerance) & ~(np.abs(np.asarray(found) - exact) <= tolerance)
        assert not wrong.any(), f"{label}: {np.asarray(found)[wrong]}, not {exact[wrong]}"
        return bool(np.isfinite(tolerance).all() and np.median(tolerance) < 1e-2 * exact.std())


def evaluate_circuit(circuit, u, v, params=None, features=None, *, extra=None):
    offsets, leaves = _leaves(u, v, params, features)
    definitions = DEFINITIONS | {"scale": lambda a, c: c[..., None] * a} | (extra or {})
    values = []
    with np.errstate(all="ignore"):
        for gate in circuit:
            name = gate.operator.name
            if gate.arguments:
                values.append(definitions[name](*(values[each] for each in gate.arguments)))
            elif name in leaves:
                values.append(leaves[name])
            else:
                offset = offsets[gate.slot] if name == "learned" else 0
                values.append(np.full(leaves["popularity"].shape, gate.constant + offset))
    return values[-1]


def slope_along(function, point, direction, step=1e-6):
    """The central difference of a function of several arrays, along one direction."""
    ahead, behind = (
        function(*(np.asarray(x, float) + side * d for x, d in zip(point, direction, strict=True)))
        for side in (step, -step)
    )
    return (ahead - behind) / (2 * step)


def assert_value_and_gradient(tree, value, gradients, u, v, params, features, slopes, **options):
    """Checks float32 results. `gradients` has those of `u`, `v` and `params`, under `slopes`.

    Says whether the formula was well enough conditioned for both checks to be telling.
    """
    label = to_text(tree)
    exact, tolerance = with_tolerance(tree, u, v, params, features, **options)
    if not assert_close(value, exact, tolerance, label) or tolerance.max() > 1e-2 * exact.std():
        return False

    def scores(u, v, *params):
        return evaluate(tree, u, v, params, features, **options) * np.asarray(slopes)

    point, rng = (u, v, *params), np.random.default_rng(0)
    for index, gradient in enumerate((*gradients[:2], *gradients[2])):
        direction = [(i == index) * rng.normal(size=x.shape) for i, x in enumerate(point)]
        shares = slope_along(scores, point, direction, step=1e-7)
        found = np.sum(np.asarray(gradient) * direction[index])
        room = 1e-3 * np.linalg.norm(shares) + 10 * np.linalg.norm(tolerance)
        assert abs(found - shares.sum()) <= room, f"{label}: {found}, not {shares.sum()}"
    return True


def random_trees(count, seed=0, languages=(PAPER, WIDE)):
    """Formulas of every size, from each language in turn."""
    rng = np.random.default_rng(seed)
    return [random_tree_of_any_size(rng, languages[i % len(languages)]) for i in range(count)]
