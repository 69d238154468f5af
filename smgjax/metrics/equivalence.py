"""Telling formulas apart by their scores on fixed random vectors (equation 3 of the paper)."""

import bisect
import functools
import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from smgjax.metrics import interpreter
from smgjax.metrics.circuit import to_circuit
from smgjax.metrics.language import Language
from smgjax.metrics.tape import Machine
from smgjax.metrics.tracing import MAX_LEARNED, FormulaParams, initial_weights
from smgjax.metrics.tree import Tree

TOLERANCE = 1e-4
"""Score vectors are the same if they differ by less than this share of their length."""

_SIDE = 12
_LENGTH = 2.0
"""About the length of a trained vector."""

Scores = NDArray[np.float64]


class Reading(NamedTuple):
    """A formula's scores on the probes, each as users × items.

    Attributes:
        scores: With unrelated vectors of various lengths, and learned values off their start.
        start: With vectors of one length, and learned values at their start. Item i is near
            user i.
    """

    scores: Scores
    start: Scores


Probe = Callable[[Tree], Reading]


def make_probe(language: Language, dimensions: int) -> Probe:
    """Scores in float64 on the CPU, so that no kernel or device changes what is equivalent."""
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(3, _SIDE, dimensions))
    users, items = directions[:2] * rng.lognormal(0, 0.4, (2, _SIDE, 1)) / dimensions**0.5
    even_users, near_items = (
        each / np.linalg.norm(each, axis=1, keepdims=True)
        for each in (directions[0], directions[0] + directions[2])
    )
    popularity = np.broadcast_to(rng.uniform(0.1, 1, _SIDE), (_SIDE, _SIDE))
    moved: Any = np.full(MAX_LEARNED, 0.137), rng.lognormal(0, 0.3, dimensions)
    unmoved: Any = np.zeros(MAX_LEARNED), np.ones(dimensions)
    lexical = rng.exponential(1, (_SIDE, _SIDE))
    unrelated, near = (np.dstack([popularity, lexical + x * np.eye(_SIDE)]) for x in (0, 8))
    cases = (moved, users, items, unrelated), (unmoved, even_users, near_items, near)
    machine = Machine(language.operators, language.max_operations)
    device = jax.local_devices(backend="cpu")[0]

    @functools.lru_cache(maxsize=1024)
    def probe(tree: Tree) -> Reading:
        tape, _ = machine.encode(to_circuit(tree, expand=False))
        written: Any = initial_weights(tree, dimensions).astype(np.float64)
        with jax.enable_x64(), jax.default_device(device):
            grids = [
                _score(
                    machine,
                    tape,
                    FormulaParams(offsets, written if tree.written_weights else weights),
                    _LENGTH * u[:, None],
                    _LENGTH * v,
                    features,
                )
                for (offsets, weights), u, v, features in cases
            ]
        return Reading(*map(np.asarray, grids))

    return probe


_score = jax.jit(interpreter.score, static_argnums=0)


def centred(scores: Scores) -> Scores:
    """Without any term of the user alone, which neither a loss nor a ranking can see."""
    return _without_rounding(scores - scores.mean(axis=1, keepdims=True), scores)


def interaction(scores: Scores) -> Scores:
    """Without any term of the user alone or of the item alone: what makes a ranking personal."""
    rest = centred(scores)
    return _without_rounding(rest - rest.mean(axis=0), scores)


def _without_rounding(part: Scores, whole: Scores) -> Scores:
    return part * (np.abs(part).max() > 1e-9 * max(1.0, np.abs(whole).max()))


class Signature(NamedTuple):
    """A score vector as a direction and a length. Only those of one `group` can be twins."""

    direction: NDArray[np.float32]
    length: float
    group: Hashable


def signature(scores: Scores, group: Hashable = None) -> Signature | None:
    """None if a score is not finite: such a formula is like no other."""
    with np.errstate(over="ignore", invalid="ignore"):
        length = float(np.linalg.norm(scores))
    if not math.isfinite(length):
        return None
    if length < 1e-9:
        return Signature(np.zeros(scores.size, np.float32), 0.0, group)
    return Signature((scores.ravel() / length).astype(np.float32), length, group)


Known = tuple[tuple[float, Signature, Any], ...]
"""Signatures and their owners, sorted by a projection, so that only a few need comparing."""


def find_twin(known: Known, wanted: Signature, length_tolerance: float = TOLERANCE) -> Any | None:
    """The owner of a signature that is the same, if there is one."""
    place = _projection(wanted)
    first = bisect.bisect_left(known, place - TOLERANCE, key=lambda entry: entry[0])
    last = bisect.bisect_right(known, place + TOLERANCE, key=lambda entry: entry[0])
    for _, other, owner in known[first:last]:
        if (
            other.group == wanted.group
            and math.isclose(other.length, wanted.length, rel_tol=length_tolerance)
            and np.linalg.norm(other.direction - wanted.direction) <= TOLERANCE
        ):
            return owner
    return None


def remember(known: Known, new: Signature, owner: Any) -> Known:
    place = _projection(new)
    index = bisect.bisect_right(known, place, key=lambda entry: entry[0])
    return (*known[:index], (place, new, owner), *known[index:])


def _projection(of: Signature) -> float:
    axis = np.cos(np.arange(len(of.direction)) ** 2)
    return float(of.direction @ axis / np.linalg.norm(axis))
