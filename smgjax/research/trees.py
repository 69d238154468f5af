"""Formulas as trees: read, printed, drawn, mutated, traced and compared."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from smgjax.errors import SmgjaxError
from smgjax.metrics import equivalence, mutation, parsing, printing, tracing
from smgjax.metrics import operators as op
from smgjax.metrics.growth import WIDE_MUTATIONS
from smgjax.metrics.language import PAPER, WIDE, Language, covering
from smgjax.metrics.sampling import random_tree
from smgjax.metrics.tree import MAX_NODES, Operator, Tree
from smgjax.research.arguments import (
    MAX_FORMULAS,
    Formula,
    Seed,
    language_of,
    to_generator,
    to_scoring_tree,
    to_tree,
    to_trees,
    whole_number,
)
from smgjax.settings import lookup, suggestion
from smgjax.training.components import load_operators

_LANGUAGES = {"paper": PAPER, "wide": WIDE}
_MUTATIONS = {"paper": mutation.PAPER_MUTATIONS, "wide": WIDE_MUTATIONS}

_MOST_REPEATS = 1000
"""After this many draws in a row that give nothing new, there is taken to be no more."""


def parse(text: str, *, operators: Sequence[Operator] = ()) -> Tree:
    """Reads a formula. The text is never run as code.

    Args:
        text: A formula, as `--metric` takes it.
        operators: Any operators of your own that it uses.

    Returns:
        Its tree.

    Example:
        >>> parse("dot(unit(u), v)").size
        4
    """
    return parsing.parse(text, load_operators(operators))


def to_text(formula: Formula) -> str:
    """Prints a formula.

    Args:
        formula: A tree, or text.

    Returns:
        Text that `parse` turns into the same tree.

    Example:
        >>> to_text(parse("DOT(u, u+v)"))
        'dot(u, add(u, v))'
    """
    return printing.to_text(to_tree(formula))


def to_latex(formula: Formula) -> str:
    r"""Typesets a formula.

    Args:
        formula: A tree, or text.

    Returns:
        LaTeX for math mode.

    Example:
        >>> print(to_latex("l1_norm(u - v)"))
        \left\Vert \mathbf{u} - \mathbf{v} \right\Vert_1
    """
    return printing.to_latex(to_tree(formula))


def random_formulas(
    seed: Seed,
    n: int,
    *,
    levels: int = 2,
    language: str = "paper",
    operators: Sequence[Operator] = (),
    max_operations: int = 12,
) -> list[Tree]:
    """Draws formulas as the paper draws its first population.

    No two are spelled alike, though some may be equivalent. Each reads both `u` and `v`.

    Args:
        seed: A whole number, a `jax.random.key`, or a NumPy `Generator`, which is advanced.
        n: How many. With the same seed, a larger `n` only adds to the list.
        levels: Levels of operators above the leaves, from 1 to 5.
        language: `paper` for the paper's 13 operators, or `wide`.
        operators: Operators of your own, to draw from as well.
        max_operations: The most operators in a formula.

    Returns:
        A list of `n` trees.

    Example:
        >>> formulas = random_formulas(0, 100)
        >>> len(set(formulas)), formulas[:10] == random_formulas(0, 10)
        (100, True)
    """
    rng, drawn_from = to_generator(seed), _language(language, operators, max_operations)
    n, levels = whole_number("n", n, 0, MAX_FORMULAS), whole_number("levels", levels, 1, 5)
    found: dict[Tree, None] = {}
    while len(found) < n:
        draws = (random_tree(rng, drawn_from, levels) for _ in range(_MOST_REPEATS))
        if (new := next((tree for tree in draws if tree not in found), None)) is None:
            raise SmgjaxError(
                f"Found only {len(found):,} different formulas with levels={levels}, and {n:,} "
                "were asked for. Raise levels."
            )
        found[new] = None
    return list(found)


def mutate(
    seed: Seed,
    formula: Formula,
    *,
    language: str = "paper",
    operators: Sequence[Operator] = (),
    max_operations: int = 12,
) -> Tree:
    """Inserts, deletes or replaces one operator, as in the paper.

    In the wide language it may instead add a term or a factor, or move a constant.

    Args:
        seed: A whole number, a `jax.random.key`, or a NumPy `Generator`, which is advanced.
        formula: A tree, or text. It may use only what `language` and `operators` hold.
        language: `paper` for the paper's 13 operators, or `wide`.
        operators: Operators of your own, to draw from as well.
        max_operations: The most operators in the result.

    Returns:
        Another tree that reads both `u` and `v`, or the same one if it has no such neighbour.

    Example:
        >>> parent = parse("dot(u, v)")
        >>> mutate(0, parent) != parent, mutate(0, parent) == mutate(0, parent)
        (True, True)
    """
    rng, drawn_from = to_generator(seed), _language(language, operators, max_operations)
    tree = to_scoring_tree(formula, load_operators(operators))
    if foreign := covering([tree], drawn_from).operators[len(drawn_from.operators) :]:
        remedy = "language='wide'" if foreign[0] in WIDE.operators else "it in operators"
        if foreign[0] is not op.LEXICAL:
            raise SmgjaxError(f"The {language} language has no {foreign[0].name}. Give {remedy}.")
        drawn_from = covering([op.LEXICAL()], drawn_from)
    if tree.operations > max_operations:
        raise SmgjaxError(f"The formula has {tree.operations} operators. Raise max_operations.")
    return mutation.mutate(rng, drawn_from, tree, lookup("language", language, _MUTATIONS))


def trace(formula: Formula) -> Callable[..., jax.Array]:
    """Turns a formula into a plain JAX function, for `jit`, `grad` and `vmap`.

    Args:
        formula: A tree, or text. Each `learned(c)` in it stands for the number `c`.

    Returns:
        `score(u, v, **leaves)`. `u` and `v` broadcast against each other, and have their
        dimensions on the last axis, which the scores lack. Any other leaf that the formula reads
        is given by name: `popularity` and `lexical` in the shape of the scores, and `weights`
        as one vector. Left out, `weights` has the numbers that the formula gives it, or ones.

    Example:
        >>> import jax.numpy as jnp
        >>> score = trace("dot(u, v) + popularity")
        >>> score(jnp.array([1.0, 2.0]), jnp.eye(2), popularity=jnp.array([0.5, 0.25])).tolist()
        [1.5, 2.25]
    """
    tree = to_tree(formula)
    traced, known = tracing.trace(tree), [leaf.name for leaf in (*op.FEATURES, op.WEIGHTS)]

    def score(u: Any, v: Any, **leaves: Any) -> jax.Array:
        if unknown := [name for name in leaves if name not in known]:
            raise SmgjaxError(f"Unknown leaf {unknown[0]}.{suggestion(unknown[0], known)}")
        for leaf in op.FEATURES:
            if tree.reads(leaf) and leaf.name not in leaves:
                raise SmgjaxError(f"The formula reads {leaf.name}: give it as {leaf.name}=.")
        u, v = jnp.asarray(u) * 1.0, jnp.asarray(v) * 1.0
        if not u.ndim or u.shape[-1:] != v.shape[-1:]:
            raise SmgjaxError(
                f"u and v must end in the same dimensions, but their shapes are {u.shape} and "
                f"{v.shape}."
            )
        params = tracing.initial_params(u.shape[-1], tree)
        if "weights" in leaves:
            params = params._replace(weights=jnp.asarray(leaves["weights"]))
        columns = [jnp.asarray(leaves.get(leaf.name, 0), u.dtype) for leaf in op.FEATURES]
        return traced(u, v, params, jnp.stack(jnp.broadcast_arrays(*columns), axis=-1))

    return score


def equivalence_classes(formulas: Iterable[Formula], *, dimensions: int = 64) -> NDArray[np.int64]:
    """Finds the formulas that give the same scores: the paper's equivalence check (MEC).

    Scores are compared on 12 × 12 fixed random vectors, to a relative 1e-4. A formula and its
    double are not equivalent, since they train differently.

    Args:
        formulas: Trees, or text.
        dimensions: The length of the vectors, on which `ones` and the L1 norms depend.

    Returns:
        For each formula, the place of the first one that it is equivalent to. That is its own
        place if it is new.

    Example:
        >>> equivalence_classes(["cos(u, v)", "dot(u, v)", "dot(unit(v), unit(u))"]).tolist()
        [0, 1, 0]
    """
    trees, dimensions = to_trees(formulas), whole_number("dimensions", dimensions, 1, 4096)
    spoken, classes = language_of(trees), np.arange(len(trees), dtype=np.int64)
    known: equivalence.Known = ()
    first: dict[Tree, int] = {}
    for place, tree in enumerate(trees):
        if first.setdefault(tree, place) != place:
            classes[place] = classes[first[tree]]
        elif (signature := _signature(spoken, dimensions, tree)) is not None:
            if (twin := equivalence.find_twin(known, signature)) is None:
                known = equivalence.remember(known, signature, place)
            else:
                classes[place] = twin
    return classes


_probe = functools.lru_cache(maxsize=8)(equivalence.make_probe)


@functools.lru_cache(maxsize=2**14)
def _signature(spoken: Language, dimensions: int, tree: Tree) -> equivalence.Signature | None:
    """Kept, since a search asks about all its earlier formulas in each generation."""
    return equivalence.signature(_probe(spoken, dimensions)(tree).scores)


def _language(name: str, operators: Sequence[Operator], max_operations: int) -> Language:
    most = whole_number("max_operations", max_operations, 1, MAX_NODES)
    base = dataclasses.replace(lookup("language", name, _LANGUAGES), max_operations=most)
    return base.extended(load_operators(operators))
