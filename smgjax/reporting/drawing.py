"""Where a formula's nodes go when it is drawn as a tree, in pixels."""

from typing import NamedTuple

from smgjax.metrics import operators as op
from smgjax.metrics.tree import Tree

HEIGHT = 26
_LETTER, _PADDING, _GAP, _LEVEL = 8, 18, 10, 48
_SYMBOLS = {op.PLUS: "+", op.MINUS: "−", op.TIMES: "×", op.DIVIDE: "÷", op.NEGATE: "−"}


class Box(NamedTuple):
    """`x` and `y` are its centre, and `parent` is its parent's."""

    label: str
    kind: str
    leaf: bool
    x: float
    y: float
    width: float
    parent: tuple[float, float] | None


class Drawing(NamedTuple):
    boxes: list[Box]
    width: float
    height: float


def draw(tree: Tree) -> Drawing:
    """Each subtree has a strip of its own, with its root in the middle."""

    def place(node: Tree, left: float, y: float, parent: tuple[float, float] | None) -> list[Box]:
        x, label = left + _strip(node) / 2, _label(node)
        boxes = [Box(label, node.kind.value, not node.children, x, y, _width(label), parent)]
        left = x - sum(map(_strip, node.children)) / 2
        for child in node.children:
            boxes += place(child, left, y + _LEVEL, (x, y))
            left += _strip(child)
        return boxes

    top = HEIGHT / 2 + 1
    return Drawing(place(tree, 0, top, None), _strip(tree), 2 * top + _LEVEL * (tree.depth - 1))


def _label(node: Tree) -> str:
    name = _SYMBOLS.get(node.operator, node.operator.name)
    if node.constant is None:
        return name
    number = f"{node.constant:.4g}".replace("-", "−")
    return number if node.operator is op.NUMBER else f"{name} {number}"


def _width(label: str) -> float:
    return _LETTER * len(label) + _PADDING


def _strip(node: Tree) -> float:
    return max(_width(_label(node)) + _GAP, sum(map(_strip, node.children)))
