"""Trees to text and to LaTeX."""

import dataclasses
import re
from typing import Any

from smgjax.metrics import operators as op
from smgjax.metrics.tree import Operator, Tree

_SUM, _PRODUCT, _SIGN, _POWER, _ATOM = range(5)
_MANY_WEIGHTS = re.compile(r"\bweights\((?:[^(),]+,){16}[^()]+\)")

ELIDED = "weights(…)"
SAME = "same"

_INFIX = {
    op.PLUS: ("+", _SUM),
    op.MINUS: ("-", _SUM),
    op.TIMES: ("*", _PRODUCT),
    op.DIVIDE: ("/", _PRODUCT),
    op.POWER: ("**", _POWER),
}

# For LaTeX: how tightly an operator binds, and how tightly each child must to go unbracketed.
_BINDING: dict[Operator, tuple[int, tuple[int, ...]]] = {
    **dict.fromkeys((op.ADD, op.PLUS, op.SUB, op.MINUS), (_SUM, (_SUM, _PRODUCT))),
    **dict.fromkeys((op.HADAMARD, op.TIMES), (_PRODUCT, (_PRODUCT, _PRODUCT))),
    **dict.fromkeys((op.NEG, op.NEGATE), (_SUM, (_PRODUCT,))),
    **dict.fromkeys((op.L1_DISTANCE, op.L2_DISTANCE), (_ATOM, (_SUM, _PRODUCT))),
    **dict.fromkeys((op.DIVIDE, op.POWER), (_POWER, (_SUM, _SUM))),
    op.SCALE: (_PRODUCT, (_POWER,)),
    op.SQUARE: (_POWER, (_ATOM,)),
}


def to_text(tree: Tree) -> str:
    """The text that `parse` turns back into this tree."""
    text = _text(_without_repeats(tree, {}))[0]
    if tree.written_weights:  # Every use shares them, so they are written once.
        numbers = ", ".join(map(_number, tree.written_weights))
        text = re.sub(r"\bweights\b", f"weights({numbers})", text, count=1)
    return text


def _without_repeats(tree: Tree, latest: dict[Operator, Any]) -> Tree:
    """With `same` for two or more settings that are those of the signal's previous mention."""
    if tree.children:
        children = tuple(_without_repeats(child, latest) for child in tree.children)
        return dataclasses.replace(tree, children=children)
    metric = [each for each in tree.settings if isinstance(each[1], Tree)]
    own = [each for each in tree.settings if each not in metric]
    repeated, latest[tree.operator] = len(own) > 1 and latest.get(tree.operator) == own, own
    return dataclasses.replace(tree, settings=(*metric, (SAME, None))) if repeated else tree


def abridged(text: str) -> str:
    """Any text, with each list of more than 16 weights left out. It cannot be read back."""
    return _MANY_WEIGHTS.sub(ELIDED, text)


def to_latex(tree: Tree) -> str:
    """The formula as LaTeX for math mode, without its signals' settings."""
    return _latex(tree)[0]


def _number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def _text(tree: Tree) -> tuple[str, int]:
    def child(index: int, least: int) -> str:
        text, binding = _text(tree.children[index])
        return text if binding >= least else f"({text})"

    operator = tree.operator
    constants = [] if tree.constant is None else [_number(tree.constant)]
    if operator is op.NUMBER:
        return constants[0], _SIGN if constants[0].startswith("-") else _ATOM
    if operator in _INFIX:
        symbol, binding = _INFIX[operator]
        left = child(0, _ATOM if operator is op.POWER else binding)
        return f"{left} {symbol} {child(1, binding + 1)}", binding
    if operator is op.NEGATE and tree.children[0].operator is not op.NUMBER:
        return f"-{child(0, _POWER)}", _SIGN
    arguments = [*(_text(each)[0] for each in tree.children), *constants]
    arguments += [_text(metric)[0] for _, metric in tree.settings if isinstance(metric, Tree)]
    arguments += [
        SAME if value is None else f"{name}={value if isinstance(value, str) else _number(value)}"
        for name, value in tree.settings
        if not isinstance(value, Tree)
    ]
    return (f"{operator.name}({', '.join(arguments)})" if arguments else operator.name), _ATOM


def _latex(tree: Tree) -> tuple[str, int]:
    operator = tree.operator
    binding, needs = _BINDING.get(operator, (_ATOM, (_SUM, _SUM)))
    parts = [
        text if inner >= least else rf"\left({text}\right)"
        for (text, inner), least in zip(map(_latex, tree.children), needs, strict=False)
    ]
    if tree.constant is not None:
        digits, _, exponent = f"{tree.constant:.3g}".partition("e")
        parts.append(rf"{digits} \times 10^{{{int(exponent)}}}" if exponent else digits)
        if operator in (op.NUMBER, op.LEARNED, op.SCALE) and (tree.constant < 0 or exponent):
            binding = _SUM
    # The fraction of `unit` writes its argument twice, so nested ones would double at each level.
    nested = operator is op.UNIT and any(path and x.operator is op.UNIT for path, x in tree.walk())
    if nested or not operator.latex:
        name = operator.name.replace("_", r"\_")
        parts += [_latex(metric)[0] for _, metric in tree.settings if isinstance(metric, Tree)]
        if not parts:
            return rf"\mathrm{{{name}}}", _ATOM
        return rf"\mathrm{{{name}}}\left({', '.join(parts)}\right)", _ATOM
    return operator.latex.format(*parts), binding
