"""A user's operator as Python source for NumPy and torch, read off its JAX trace.

It is traced on one example. Every value in the trace must then be a number or a vector, and in
the source both keep a last axis, so that the function works on any leading axes.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from smgjax.errors import SmgjaxError
from smgjax.metrics.tree import Kind, Operator

_SAME_NAME = ("abs", "sign", "exp", "expm1", "log", "log1p", "sqrt", "tanh", "sin", "cos", "floor")
_INFIX = {
    **{"add": "+", "sub": "-", "mul": "*", "div": "/", "pow": "**", "and": "&", "or": "|"},
    **{"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="},
}
_FORMS = {
    **{name: f"xp.{name}({{0}})" for name in _SAME_NAME},
    **{name: f"{{0}} {symbol} {{1}}" for name, symbol in _INFIX.items()},
    **dict.fromkeys(("reshape", "squeeze", "copy"), "{0}"),
    "neg": "-{0}",
    "not": "~{0}",
    "square": "{0} * {0}",
    "integer_pow": "{0} ** {y}",
    "rsqrt": "1 / xp.sqrt({0})",
    "logistic": "xp.exp(-softplus(-{0}))",
    "max": "xp.maximum({0}, {1})",
    "min": "xp.minimum({0}, {1})",
    "select_n": "xp.where({0}, {2}, {1})",
    "reduce_sum": "total({0})",
    "reduce_max": "xp.amax({0}, axis=-1, keepdims=True)",
    "reduce_min": "xp.amin({0}, axis=-1, keepdims=True)",
}
_CALLS = {"jit": "jaxpr", "pjit": "jaxpr", "custom_jvp_call": "call_jaxpr"}


def function_name(operator: Operator) -> str:
    return f"own_{operator.name}"


def to_function(operator: Operator, dimensions: int) -> str:
    """A `def` that takes `ones` and then the operator's arguments."""
    kinds = (*operator.inputs, *[Kind.SCALAR] * operator.constant)
    examples = [jnp.zeros((dimensions,) if kind is Kind.VECTOR else ()) for kind in kinds]
    lines, counter = [], itertools.count()

    def refuse(what: str) -> NoReturn:
        raise SmgjaxError(
            f"The operator {operator.name} cannot be written without JAX: it uses {what}. Give it "
            "an `expand` in the built-in operators."
        )

    def literal(value: Any) -> str:
        if np.ndim(value):
            refuse("an array of its own")
        number = float(value)
        text = f"number({number!r})" if np.isfinite(number) else f"number(float('{number}'))"
        return f"({text} != 0)" if np.asarray(value).dtype == bool else text

    def walk(closed: Any, arguments: Sequence[str]) -> list[str]:
        jaxpr = closed.jaxpr
        given = [*map(literal, closed.consts), *arguments]
        names = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))

        def read(atom: Any) -> str:
            return literal(atom.val) if isinstance(atom, Literal) else names[atom]

        for equation in jaxpr.eqns:
            name, inputs = equation.primitive.name, [read(each) for each in equation.invars]
            if name in _CALLS:
                results = walk(equation.params[_CALLS[name]], inputs)
            else:
                form = _form(equation, dimensions) or refuse(f"JAX's {name}")
                results = [f"x{next(counter)}"]
                lines.append(f"    {results[0]} = {form.format(*inputs, **equation.params)}")
            names.update(zip(equation.outvars, results, strict=True))
        return [read(each) for each in jaxpr.outvars]

    assert operator.apply is not None
    arguments = ["a", "b"][: len(kinds)]
    (result,) = walk(jax.make_jaxpr(operator.apply)(*examples), arguments)
    head = f"def {function_name(operator)}(ones, {', '.join(arguments)}):"
    return "\n".join([head, *lines, f"    return {result}"])


def _form(equation: Any, dimensions: int) -> str | None:
    name, result = equation.primitive.name, equation.outvars[0].aval
    source = equation.invars[0].aval if equation.invars else None
    if source is None or result.shape not in ((), (1,), (dimensions,)):
        return None
    if name == "broadcast_in_dim":
        spreads = result.shape == (dimensions,) and result.dtype != bool
        return "{0} * ones" if spreads else "{0}"
    if name == "convert_element_type":
        floating = jnp.issubdtype(result.dtype, jnp.floating)
        return ("{0} * ones[..., :1]" if source.dtype == bool else "{0}") if floating else None
    if name == "dot_general" or name.startswith("reduce_"):
        if result.shape or source.shape != (dimensions,):
            return "{0}" if source.shape == () and name != "dot_general" else None
        return "dot({0}, {1})" if name == "dot_general" else _FORMS.get(name)
    return None if name == "select_n" and source.dtype != bool else _FORMS.get(name)
