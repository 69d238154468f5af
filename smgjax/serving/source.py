"""A trained formula as a Python module that needs only NumPy, or only torch."""

import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np

from smgjax.metrics import operators as op
from smgjax.metrics.printing import to_text
from smgjax.metrics.separation import ABS, STRETCH, Separation
from smgjax.metrics.simplifying import frozen
from smgjax.metrics.tree import Operator, Tree
from smgjax.serving import translation
from smgjax.serving.destination import EXPORT_FORMAT
from smgjax.serving.spelling import expression, template

_FORMS = {
    **dict.fromkeys((op.ADD, op.PLUS), "({} + {})"),
    **dict.fromkeys((op.SUB, op.MINUS), "({} - {})"),
    **dict.fromkeys((op.HADAMARD, op.TIMES, op.SCALE, STRETCH), "({} * {})"),
    **dict.fromkeys((op.NEG, op.NEGATE), "-{}"),
    op.NUMBER: "number({!r})",
    op.LEARNED: "self.constants[{}]",
    op.TANH: "xp.tanh({})",
    ABS: "abs({})",
}

_NUMPY = '''
WEIGHTS = {weights}


def score(u, v, popularity={popularity}, lexical={lexical}):
    """The score of each pair. The dimensions are the last axis, and the others broadcast."""
    u, v, weights = (xp.asarray(each, dtype=xp.float32) for each in (u, v, WEIGHTS))
    ones = xp.ones_like(weights)
    popularity, lexical = column(popularity), column(lexical, "BM25, as `lexical`")
    return for_each_pair({score}, u, v)


def query(u):
    """The vector to search an inner-product index with."""
    u, weights = (xp.asarray(each, dtype=xp.float32) for each in (u, WEIGHTS))
    ones = xp.ones_like(weights)
    return side_by_side([{query}], u)


def item(v, popularity={popularity}):
    """The vector to put in that index."""
    v, weights = (xp.asarray(each, dtype=xp.float32) for each in (v, WEIGHTS))
    ones, popularity = xp.ones_like(weights), column(popularity)
    return side_by_side([{item}], v)
'''

_TORCH = '''
CONSTANTS = {constants}
WEIGHTS = {weights}


class Similarity(xp.nn.Module):
    """The formula. What it learned is where its parameters start."""

    def __init__(self):
        super().__init__()
        self.constants = xp.nn.Parameter(xp.tensor(CONSTANTS)) if CONSTANTS else None
        self.weights = {parameter}

    def forward(self, u, v, popularity={popularity}, lexical={lexical}):
        """The score of each pair. The dimensions are the last axis, and the others broadcast."""
        ones, weights = u.new_ones(u.shape[-1]), self.weights
        popularity, lexical = column(popularity), column(lexical, "BM25, as `lexical`")
        return for_each_pair({score}, u, v)
'''


def numpy_source(tree: Tree, weights: Any, separation: Separation) -> str:
    """A module with `score`, and the `query` and `item` of a separation."""

    def body(text: Callable[[Tree], str]) -> str:
        query, item = (", ".join(map(text, side)) for side in separation)
        shared = _shared(tree, weights)
        return _NUMPY.format(score=text(frozen(tree)), query=query, item=item, **shared)

    return _module("numpy", tree, len(weights), body)


def torch_source(tree: Tree, weights: Any) -> str:
    """A module with the `torch.nn.Module` `Similarity`."""
    constants = [node.constant for _, node in tree.walk() if node.operator is op.LEARNED]
    parameter = "xp.nn.Parameter(xp.tensor(WEIGHTS))" if tree.reads(op.WEIGHTS) else "None"

    def body(text: Callable[[Tree], str]) -> str:
        shared = _shared(tree, weights)
        return _TORCH.format(score=text(tree), constants=constants, parameter=parameter, **shared)

    return _module("torch", tree, len(weights), body)


def _module(
    library: str, tree: Tree, dimensions: int, body: Callable[[Callable[[Tree], str]], str]
) -> str:
    own: dict[Operator, str] = {}

    def spell(operator: Operator, *arguments: Any) -> str:
        if operator in _FORMS:
            return _FORMS[operator].format(*arguments)
        if operator in op.TABLE:
            return f"{operator.name}({', '.join(arguments)})" if arguments else operator.name
        if operator not in own:
            own[operator] = translation.to_function(operator, dimensions)
        return f"{translation.function_name(operator)}(ones, {', '.join(arguments)})"

    formula = body(lambda each: expression(each, spell))
    _, _, operators = template("operators.py").partition("import numpy as xp\n")
    head = f'"""{to_text(tree)}\n\nWritten by smgjax. It needs only {library}.\n"""'
    parts = [
        head,
        "from typing import Any",
        f"import {library} as xp",
        f"FORMAT = {EXPORT_FORMAT}\n{operators.strip()}",
    ]
    return "\n\n\n".join(["\n\n".join(parts), *own.values(), formula.lstrip()])


def _shared(tree: Tree, weights: Any) -> dict[str, str]:
    """A scalar leaf has no default where the formula reads it, so that it cannot be forgotten."""
    listed = f"[1.0] * {len(weights)}"
    if tree.reads(op.WEIGHTS):
        numbers = ", ".join(map(str, np.asarray(weights, np.float32)))
        listed = f"[\n{textwrap.indent(textwrap.fill(numbers, 96), '    ')}\n]"
    defaults = {leaf.name: "None" if tree.reads(leaf) else "0.0" for leaf in op.FEATURES}
    return {"weights": listed, **defaults}
