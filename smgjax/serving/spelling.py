"""A formula as an expression in another language."""

import importlib.resources
import itertools
from collections.abc import Callable
from typing import Any

from smgjax.metrics import operators as op
from smgjax.metrics.tree import Operator, Tree

Spell = Callable[..., str]
"""`spell(operator, *arguments)`. The arguments are expressions, except that `number` gets its
value and `learned` its place in prefix order."""


def expression(tree: Tree, spell: Spell) -> str:
    """A user's operator that has an `expand` is written in the operators that it expands to."""
    slots = itertools.count()

    def gate(operator: Operator, *arguments: Any) -> Any:
        if operator.expand is not None and operator not in op.TABLE:
            return op.expand(operator, gate, *arguments)
        return spell(operator, *arguments)

    def text(node: Tree) -> str:
        if node.operator is op.LEARNED:
            return spell(op.LEARNED, next(slots))
        arguments = [text(child) for child in node.children]
        arguments += [] if node.constant is None else [spell(op.NUMBER, node.constant)]
        return arguments[0] if node.operator is op.NUMBER else gate(node.operator, *arguments)

    return text(tree)


def template(name: str) -> str:
    return (importlib.resources.files("smgjax.serving") / "templates" / name).read_text("utf-8")
