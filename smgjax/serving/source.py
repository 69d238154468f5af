"""A trained formula as a Python module that needs only NumPy, or only torch."""

import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np

from smgjax.blending.model import Blend
from smgjax.metrics import operators as op
from smgjax.metrics.blends import NAME, substituted
from smgjax.metrics.printing import to_text
from smgjax.metrics.separation import ABS, STRETCH, Separation
from smgjax.metrics.simplifying import frozen
from smgjax.metrics.tree import Kind, Operator, Tree
from smgjax.serving import translation
from smgjax.serving.destination import EXPORT_FORMAT
from smgjax.serving.spelling import expression, template
from smgjax.serving.templates.blend import Signal
from smgjax.signals.histories import LIST, VECTORS

_FORMS = {
    **dict.fromkeys((op.ADD, op.PLUS), "({} + {})"),
    **dict.fromkeys((op.SUB, op.MINUS), "({} - {})"),
    **dict.fromkeys((op.HADAMARD, op.TIMES, op.SCALE, STRETCH), "({} * {})"),
    **dict.fromkeys((op.NEG, op.NEGATE), "-{}"),
    op.NUMBER: "number({!r})",
    op.LEARNED: "self.constants[{}]",
    op.TANH: "xp.tanh({})",
    ABS: "abs({})",
    op.ASINH: "xp.arcsinh({})",
    op.Z: "number(standardised({}, len(history)))",
    op.RRF: "number(reciprocal_rank({}, len(history)))",
    op.HISTORY: "symlog(history)",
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

_OF_VECTORS = """
def formula_{place}(u, v):
    u, v, ones = number(u), number(v), number(np.ones_like(u))
    return np.asarray(for_each_pair({score}, u, v))

"""

_BLEND = '''
def blend_formula(signals, history):
    """Each argument is a column, with a row for each item of the shortlist."""
    {names}, history = map(number, [*signals, history])
    return np.asarray({score})


def open_blend(arrays):
    """The model, from the arrays of embeddings.npz: {text}"""
    signals = [
{signals}
    ]
    return Blend(arrays, signals, blend_formula, shortlist={shortlist})
'''


def numpy_source(tree: Tree, weights: Any, separation: Separation | None, blend: str = "") -> str:
    """A module with `score`, the `query` and `item` of a separation, and any `blend_source`."""

    def body(text: Callable[[Tree], str]) -> str:
        query, item = (", ".join(map(text, side)) for side in separation or ((), ()))
        shared = _shared(tree, weights)
        return _NUMPY.format(score=text(frozen(tree)), query=query, item=item, **shared)

    return _module("numpy", tree, len(weights), body, blend)


def torch_source(tree: Tree, weights: Any, blend: str = "") -> str:
    """A module with the `torch.nn.Module` `Similarity`."""
    constants = [node.constant for _, node in tree.walk() if node.operator is op.LEARNED]
    parameter = "xp.nn.Parameter(xp.tensor(WEIGHTS))" if tree.reads(op.WEIGHTS) else "None"

    def body(text: Callable[[Tree], str]) -> str:
        shared = _shared(tree, weights)
        return _TORCH.format(score=text(tree), constants=constants, parameter=parameter, **shared)

    return _module("torch", tree, len(weights), body, blend)


def signals_of(blend: Blend) -> list[Signal]:
    """Each leaf as an export describes it, but for the formula of its vectors."""
    leaves = [each.leaf for each in blend.fitted.values()]
    fits, signals = list(dict.fromkeys(leaf.fitted_as for leaf in leaves)), []
    for leaf in leaves:
        reads, key = leaf.signal.history, ""
        if reads == "list" or (reads == "query" and leaf.tree.operator is not op.LEXICAL):
            kind = LIST if reads == "list" else VECTORS
            first = next((name for name in blend.histories.given if name.startswith(kind)), "")
            key = kind + leaf.settings[NAME] if leaf.settings.get(NAME) else first
        signals.append(Signal(f"{fits.index(leaf.fitted_as)}.", reads, key, **leaf.recency))
    return signals


def blend_source(blend: Blend, shortlist: int) -> str:
    """The part of a module that ranks by built-in signals, as `open_blend`."""
    leaves = [each.leaf for each in blend.fitted.values()]
    tree, functions = blend.tree, []

    def entry(place: int, signal: Signal) -> str:
        usual = Signal._field_defaults
        given = {n: repr(x) for n, x in signal._asdict().items() if x != usual.get(n)}
        if (metric := leaves[place].metric) != leaves[place].usual_metric:
            functions.append(_OF_VECTORS.format(place=place, score=expression(metric, _built_in)))
            given["of_vectors"] = f"formula_{place}"
        return f"        Signal({', '.join(f'{name}={value}' for name, value in given.items())}),"

    names = [f"{leaf.signal.name}_{place}" for place, leaf in enumerate(leaves)]
    for name, leaf in zip(names, leaves, strict=True):
        tree = substituted(tree, leaf.tree, Operator(name, (), Kind.SCALAR)())
    body = _BLEND.format(
        names=", ".join(names),
        score=expression(tree, _built_in),
        text=to_text(blend.tree),
        signals="\n".join(entry(*each) for each in enumerate(signals_of(blend))),
        shortlist=shortlist,
    )
    _, _, ranking = template("blend.py").partition("import numpy as np\n")
    return "".join([ranking, "\n", *functions, body])


def _built_in(operator: Operator, *arguments: Any) -> str:
    if operator in _FORMS:
        return _FORMS[operator].format(*arguments)
    return f"{operator.name}({', '.join(arguments)})" if arguments else operator.name


def _module(
    library: str,
    tree: Tree,
    dimensions: int,
    body: Callable[[Callable[[Tree], str]], str],
    blend: str,
) -> str:
    own: dict[Operator, str] = {}

    def spell(operator: Operator, *arguments: Any) -> str:
        if operator in _FORMS or operator in op.TABLE:
            return _built_in(operator, *arguments)
        if operator not in own:
            own[operator] = translation.to_function(operator, dimensions)
        return f"{translation.function_name(operator)}(ones, {', '.join(arguments)})"

    formula = body(lambda each: expression(each, spell))
    _, _, operators = template("operators.py").partition("import numpy as xp\n")
    about = f"Written by smgjax. It needs only {library}."
    imports = f"from typing import Any\n\nimport {library} as xp"
    if blend:
        about = "That is the formula of one signal's vectors. The model is `open_blend`'s.\n"
        about += f"Written by smgjax. It needs only {' and '.join(sorted({'numpy', library}))}."
        imports = imports.replace("Any\n\n", "Any, NamedTuple\n\nimport numpy as np\n")
    parts = [
        f'"""{to_text(tree)}\n\n{about}\n"""',
        imports,
        f"FORMAT = {EXPORT_FORMAT}\n{operators.strip()}",
    ]
    return "\n\n\n".join(["\n\n".join(parts), *own.values(), formula.lstrip()]) + blend


def _shared(tree: Tree, weights: Any) -> dict[str, str]:
    """A scalar leaf has no default where the formula reads it, so that it cannot be forgotten."""
    listed = f"[1.0] * {len(weights)}"
    if tree.reads(op.WEIGHTS):
        numbers = ", ".join(map(str, np.asarray(weights, np.float32)))
        listed = f"[\n{textwrap.indent(textwrap.fill(numbers, 96), '    ')}\n]"
    defaults = {leaf.name: "None" if tree.reads(leaf) else "0.0" for leaf in op.FEATURES}
    return {"weights": listed, **defaults}
