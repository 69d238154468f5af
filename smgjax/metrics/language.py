"""A language: the operators that formulas may be drawn from, and how large they may grow."""

import dataclasses
from collections.abc import Iterable, Sequence

from smgjax.errors import SmgjaxError
from smgjax.metrics import operators as op
from smgjax.metrics.tree import MAX_DEPTH, MAX_NODES, Kind, Operator, Tree


@dataclasses.dataclass(frozen=True)
class Language:
    """Operators and leaves, and the most operations (nodes other than leaves) in a formula."""

    operators: tuple[Operator, ...]
    max_operations: int = 12

    def __post_init__(self) -> None:
        if op.U not in self.operators or op.V not in self.operators:
            raise SmgjaxError("A language needs the leaves u and v.")
        if all(Kind.SCALAR in each.inputs for each in self.functions(Kind.SCALAR)):
            raise SmgjaxError("A language needs an operator from vectors to a score, such as dot.")
        if self.max_operations < 1:
            raise SmgjaxError(f"--max_operations must be at least 1, not {self.max_operations}.")

    def leaves(self, kind: Kind) -> list[Operator]:
        return [each for each in self.operators if each.output is kind and not each.inputs]

    def functions(self, kind: Kind) -> list[Operator]:
        return [each for each in self.operators if each.output is kind and each.inputs]

    def admits(self, tree: Tree) -> bool:
        """Whether a tree is a scalar, is small enough, and reads both the user and the item."""
        present = {node.operator for _, node in tree.walk()}
        return (
            tree.kind is Kind.SCALAR
            and tree.operations <= self.max_operations
            and tree.size <= MAX_NODES
            and tree.depth <= MAX_DEPTH
            and {op.U, op.V} <= present <= set(self.operators)
        )

    def extended(self, extra: Sequence[Operator]) -> "Language":
        """This language with a user's own operators. Signals among them are only checked."""
        taken = {each.name for each in (*op.TABLE, *self.operators)}
        for operator in extra:
            if not isinstance(operator, Operator):
                raise SmgjaxError(f"Expected an Operator, not {operator!r}.")
            if operator.name in taken:
                raise SmgjaxError(f"There is already an operator named {operator.name}.")
            if not operator.is_signal and (not operator.inputs or operator.depends):
                raise SmgjaxError(f"The operator {operator.name} must take one or two arguments.")
            taken.add(operator.name)
        functions = (each for each in extra if not each.is_signal)
        return dataclasses.replace(self, operators=(*self.operators, *functions))


PAPER = Language((op.U, op.V, op.ONES, *op.PAPER_OPERATORS))
WIDE = Language(tuple(each for each in op.TABLE if each is not op.LEXICAL))
HYBRID = Language(op.TABLE)
"""The wide language, for data that has text."""


def covering(trees: Iterable[Tree], base: Language = PAPER) -> Language:
    """The least extension of `base` that holds the operators and the size of every tree."""
    trees = list(trees)
    used = [node.operator for tree in trees for _, node in tree.walk()]
    return Language(
        tuple(dict.fromkeys((*base.operators, *used))),
        max([base.max_operations, *(tree.operations for tree in trees)]),
    )
