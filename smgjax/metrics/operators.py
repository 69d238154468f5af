"""The operator table: the paper's thirteen operators, and the wider language's beside them."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from smgjax.metrics import numerics
from smgjax.metrics.numerics import inner, l1_norm, l2_norm, quotient
from smgjax.metrics.tree import Depends, Kind, Operator, Tree
from smgjax.settings import lookup

VECTOR, SCALAR = Kind.VECTOR, Kind.SCALAR
_V, _VV, _S, _SS = (VECTOR,), (VECTOR, VECTOR), (SCALAR,), (SCALAR, SCALAR)

U = Operator("u", (), VECTOR, latex=r"\mathbf{{u}}", depends=Depends.USER)
V = Operator("v", (), VECTOR, latex=r"\mathbf{{v}}", depends=Depends.ITEM)
ONES = Operator("ones", (), VECTOR, latex=r"\mathbf{{1}}")

ADD = Operator("add", _VV, VECTOR, jnp.add, "{} + {}")
SUB = Operator("sub", _VV, VECTOR, jnp.subtract, "{} - {}")
HADAMARD = Operator("hadamard", _VV, VECTOR, jnp.multiply, r"{} \circ {}")
PROJECT = Operator(
    "project",
    _VV,
    VECTOR,
    lambda a, b: quotient(inner(a, b), inner(b, b))[..., None] * b,
    r"\mathrm{{proj}}_{{{1}}}\left({0}\right)",
    expand=lambda gate, a, b: gate(SCALE, b, gate(DIVIDE, gate(DOT, a, b), gate(DOT, b, b))),
)
UNIT = Operator(
    "unit",
    _V,
    VECTOR,
    lambda a: quotient(a, l2_norm(a)[..., None]),
    r"\frac{{{0}}}{{\left\Vert {0} \right\Vert_2}}",
    expand=lambda gate, a: gate(SCALE, a, gate(DIVIDE, gate(NUMBER, 1.0), gate(L2_NORM, a))),
)
SCALE: Operator = Operator(
    "scale", _V, VECTOR, lambda a, c: c[..., None] * a, r"{1}\,{0}", constant=True
)
NEG = Operator("neg", _V, VECTOR, jnp.negative, "-{}")
DOT: Operator = Operator("dot", _VV, SCALAR, inner, r"\left\langle {}, {} \right\rangle")
COS = Operator(
    "cos",
    _VV,
    SCALAR,
    lambda a, b: quotient(inner(a, b), l2_norm(a) * l2_norm(b)),
    r"\cos\left({}, {}\right)",
    expand=lambda gate, a, b: gate(
        DIVIDE, gate(DOT, a, b), gate(TIMES, gate(L2_NORM, a), gate(L2_NORM, b))
    ),
)
L1_DISTANCE = Operator(
    "l1_distance", _VV, SCALAR, lambda a, b: l1_norm(a - b), r"\left\Vert {} - {} \right\Vert_1"
)
L2_DISTANCE = Operator(
    "l2_distance",
    _VV,
    SCALAR,
    lambda a, b: l2_norm(a - b),
    r"\left\Vert {} - {} \right\Vert_2",
    expand=lambda gate, a, b: gate(L2_NORM, gate(SUB, a, b)),
)
L1_NORM = Operator("l1_norm", _V, SCALAR, l1_norm, r"\left\Vert {} \right\Vert_1")
L2_NORM: Operator = Operator(
    "l2_norm",
    _V,
    SCALAR,
    l2_norm,
    r"\left\Vert {} \right\Vert_2",
    expand=lambda gate, a: gate(SQRT, gate(DOT, a, a)),
)

WEIGHTS = Operator("weights", (), VECTOR, latex=r"\mathbf{{w}}", depends=Depends.LEARNED)
NUMBER: Operator = Operator("number", (), SCALAR, latex="{}", constant=True)
LEARNED = Operator("learned", (), SCALAR, latex="{}", constant=True, depends=Depends.LEARNED)
POPULARITY = Operator("popularity", (), SCALAR, latex=r"\mathrm{{pop}}", depends=Depends.ITEM)
LEXICAL = Operator("lexical", (), SCALAR, latex=r"\mathrm{{lex}}", depends=Depends.PAIR)

PLUS = Operator("plus", _SS, SCALAR, jnp.add, "{} + {}")
MINUS = Operator("minus", _SS, SCALAR, jnp.subtract, "{} - {}")
TIMES: Operator = Operator("times", _SS, SCALAR, jnp.multiply, r"{} \cdot {}")
DIVIDE: Operator = Operator("divide", _SS, SCALAR, quotient, r"\frac{{{}}}{{{}}}")
POWER = Operator("power", _SS, SCALAR, numerics.power, r"\left|{}\right|^{{{}}}")
NEGATE = Operator("negate", _S, SCALAR, jnp.negative, "-{}")
SQUARE = Operator(
    "square", _S, SCALAR, jnp.square, "{{{}}}^2", expand=lambda gate, a: gate(TIMES, a, a)
)
SQRT: Operator = Operator("sqrt", _S, SCALAR, numerics.root, r"\sqrt{{{}}}")
TANH = Operator("tanh", _S, SCALAR, jnp.tanh, r"\tanh\left({}\right)")
SOFTPLUS = Operator("softplus", _S, SCALAR, jax.nn.softplus, r"\mathrm{{softplus}}\left({}\right)")
SYMLOG = Operator("symlog", _S, SCALAR, numerics.symlog, r"\mathrm{{symlog}}\left({}\right)")

PAPER_OPERATORS = (
    *(ADD, SUB, HADAMARD, PROJECT, UNIT, SCALE, NEG),
    *(DOT, COS, L1_DISTANCE, L2_DISTANCE, L1_NORM, L2_NORM),
)
SCALAR_OPERATORS = (PLUS, MINUS, TIMES, DIVIDE, POWER, NEGATE, SQUARE, SQRT, TANH, SOFTPLUS, SYMLOG)
VECTOR_LEAVES = (U, V, ONES, WEIGHTS)
FEATURES = (POPULARITY, LEXICAL)
"""Scalar leaves that the data supplies, in the order of the last axis of `features`.

Data with no text leaves out the last.
"""

TABLE = (*VECTOR_LEAVES, NUMBER, LEARNED, *FEATURES, *PAPER_OPERATORS, *SCALAR_OPERATORS)
PRIMITIVES = tuple(operator for operator in TABLE if operator.expand is None)
"""What is left of a formula once every operator is expanded."""

Z = Operator("z", _S, SCALAR, numerics.standardised, r"z\left({}\right)")
ASINH = Operator("asinh", _S, SCALAR, jnp.arcsinh, r"\mathrm{{asinh}}\left({}\right)")
HISTORY = Operator("history", (), SCALAR, latex=r"\mathrm{{history}}", depends=Depends.USER)
RRF = Operator("rrf", _S, SCALAR, numerics.reciprocal_rank, r"\mathrm{{rrf}}\left({}\right)")
OVER_THE_SHORTLIST = (Z, RRF)
"""Their `apply` also takes which places are listed."""
BLEND_OPERATORS = (*OVER_THE_SHORTLIST, ASINH, HISTORY)
"""These are computed over a shortlist, as signals are. No encoder is trained through them."""

ALL = (*TABLE, *BLEND_OPERATORS)

ENCODER_SIGNALS = ("mf", "lightgcn", "ncf", "dnn", "autoencoder", "vae", "encoder")
"""Signals that are a trained encoder's vectors. The last is the user's own encoder."""
DOT_SIGNALS = ("wals", *ENCODER_SIGNALS)
"""Those whose vectors are fitted for their dot product, which makes it a baseline."""
EMBEDDING_SIGNALS = (*DOT_SIGNALS, "vectors", "dense")
"""Those on whose vectors a search tries other formulas."""
QUERY_SIGNALS = ("dense", "feedback", "similar_queries", "co_relevance", "run")
SIGNAL_NAMES = (
    *("graph", "spectral", "neighbours", "ease", "near", "follows", "trend", "own"),
    *("vectors", "content", "today"),
    *QUERY_SIGNALS,
    *DOT_SIGNALS,
)

_BASELINES = ("popularity", "ease", "wals", "bm25", "mlp", "transcf")

_BY_NAME = {operator.name: operator for operator in ALL}


def built_in(name: str) -> Operator:
    return lookup("operator", name, _BY_NAME)


@functools.cache
def signal(name: str) -> Operator:
    return Operator(name, (), SCALAR, depends=Depends.PAIR)


def named(name: str) -> Tree:
    """A baseline, which is known by its name alone: a reference model, or a network."""
    return signal(name)()


def is_named(tree: Tree) -> bool:
    name = tree.operator.name
    return name in _BASELINES and not tree.settings and tree.operator is signal(name)


def expand(operator: Operator, gate: Callable[..., Any], *arguments: Any) -> Any:
    """The operator's `expand`, which may name a built-in operator where `gate` wants the object."""

    def by_name(applied: Operator | str, *given: Any) -> Any:
        if isinstance(applied, str):
            applied = built_in(applied)
        return gate(applied, *given)

    assert operator.expand is not None
    return operator.expand(by_name, *arguments)
