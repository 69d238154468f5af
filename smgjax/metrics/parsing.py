"""Text to trees. Python's own parser reads the syntax; nothing is ever evaluated."""

import ast
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn, TypeVar

from smgjax.errors import SmgjaxError
from smgjax.metrics import operators as op
from smgjax.metrics.blends import METRIC, is_of_vectors, with_settings
from smgjax.metrics.printing import ELIDED, SAME, to_text
from smgjax.metrics.trained import with_weights
from smgjax.metrics.tree import LARGEST_CONSTANT, MAX_DEPTH, MAX_NODES, Kind, Operator, Tree
from smgjax.settings import suggestion

MAX_LENGTH = 4000
"""The most characters, apart from the numbers of `weights`."""

_MAX_WITH_WEIGHTS = 200_000
_WEIGHTS = re.compile(r"\bweights\s*\([^()]*\)", re.IGNORECASE)

T = TypeVar("T")

# Operators that share a symbol. Either one's name stands for both: the arguments decide.
_SYMBOLS: Mapping[type, tuple[Operator, ...]] = {
    ast.Add: (op.PLUS, op.ADD),
    ast.Sub: (op.MINUS, op.SUB),
    ast.Mult: (op.TIMES, op.HADAMARD),
    ast.USub: (op.NEGATE, op.NEG),
    ast.Div: (op.DIVIDE,),
    ast.Pow: (op.POWER,),
}


class FormulaError(SmgjaxError):
    """A formula that cannot be read. `column` is the place of the fault, counted from 0."""

    def __init__(self, cause: str, text: str, column: int) -> None:
        start = max(0, column - 60)
        super().__init__(f"{cause}\n  {text[start : column + 30]}\n  {' ' * (column - start)}^")
        self.column = column


def parse(text: str | Tree, operators: Sequence[Operator] = ()) -> Tree:
    """Reads a formula such as `dot(unit(u), scale(v, 2))`, given any operators of the user's.

    A tree is read as its text would be, and so is held to the same limits.
    """
    text = as_text(text)
    if not isinstance(text, str) or not text.strip():
        raise SmgjaxError(f"Expected a formula such as dot(u, v), not {text!r}.")
    if len(text) > _MAX_WITH_WEIGHTS or len(_WEIGHTS.sub("weights", text)) > MAX_LENGTH:
        raise SmgjaxError(
            f"A formula may have at most {MAX_LENGTH} characters, or {_MAX_WITH_WEIGHTS} with the "
            "numbers of its weights."
        )
    if ELIDED in text:
        raise SmgjaxError(
            f"{ELIDED} stands for numbers that were left out. Copy the formula from the verdict, "
            "or from result.json."
        )
    text = re.sub(r"\s", " ", text.rstrip())
    if stray := re.search(r"[^\w (),.+*/=-]", text, re.ASCII):
        advice = " Write a power as **." if stray[0] == "^" else ""
        raise FormulaError(f"Unexpected character {stray[0]!r}.{advice}", text, stray.start())
    known = (*op.ALL, *map(op.signal, op.SIGNAL_NAMES), *operators)
    reader = _Reader(text, {each.name: each for each in known})
    tree = reader.read(_syntax(text), depth=1)
    if tree.kind is not Kind.SCALAR:
        raise FormulaError(
            "A formula must give a score, but this gives a vector.", text, _indent(text)
        )
    if tree.size > MAX_NODES:
        raise SmgjaxError(f"A formula may have at most {MAX_NODES} nodes; this has {tree.size}.")
    return with_weights(tree, tree.written_weights)


def as_text(formula: T | Tree) -> T | str:
    """A tree's text. Anything else is left as it is."""
    if not isinstance(formula, Tree):
        return formula
    try:
        return to_text(formula)
    except RecursionError:
        raise SmgjaxError(f"A formula may nest at most {MAX_DEPTH} levels deep.") from None


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip())


def _syntax(text: str) -> ast.expr:
    """The syntax tree, whose columns do not count the indent."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text.lstrip().lower(), mode="eval").body
    except SyntaxError as error:
        if "too many nested" not in error.msg:
            column = _indent(text) + error.offset - 1 if error.offset else len(text)
            raise FormulaError(f"Cannot read the formula: {error.msg}.", text, column) from None
    except (RecursionError, MemoryError):
        pass
    raise SmgjaxError(f"A formula may nest at most {MAX_DEPTH} levels deep.")


class _Reader:
    def __init__(self, text: str, operators: Mapping[str, Operator]) -> None:
        self._text = text
        self._operators = operators
        self._weights: tuple[float, ...] | None = None
        self._settings: dict[Operator, dict[str, Any]] = {}

    def read(self, node: ast.expr, depth: int) -> Tree:
        if (number := self._number(node)) is not None:
            return op.NUMBER(constant=number)
        if depth > MAX_DEPTH:
            self._refuse(node, f"A formula may nest at most {MAX_DEPTH} levels deep.")
        match node:
            case ast.Name():
                self._settings.pop(self._named(node), None)
                return self._call(node, self._named(node), [], depth)
            case ast.Call(func=ast.Name() as name) if self._named(name).is_signal:
                return self._signal(node, self._named(name), depth)
            case ast.Call(func=ast.Name() as name, keywords=[]):
                return self._call(node, self._named(name), node.args, depth)
            case ast.Call(func=ast.Name() as name):
                self._refuse(node, f"{name.id} takes no settings.")
            case ast.BinOp() if type(node.op) in _SYMBOLS:
                return self._call(node, _SYMBOLS[type(node.op)][0], [node.left, node.right], depth)
            case ast.UnaryOp(op=ast.USub()):
                return self._call(node, op.NEGATE, [node.operand], depth)
        self._refuse(node, "Expected a name, a number or an operator with its arguments.")

    def _call(
        self, node: ast.expr, operator: Operator, arguments: Sequence[ast.expr], depth: int
    ) -> Tree:
        if operator is op.WEIGHTS and arguments:
            return self._written_weights(node, arguments)
        constant = None
        if operator.constant:
            constant = self._number(arguments[-1]) if arguments else None
            if constant is None:
                example = f"{operator.name}({'v, ' * len(operator.inputs)}2)"
                self._refuse(node, f"{operator.name} takes a number last, as in {example}.")
            arguments = arguments[:-1]
        children = tuple(self.read(argument, depth + 1) for argument in arguments)
        kinds = tuple(child.kind for child in children)
        family = next((each for each in _SYMBOLS.values() if operator in each), ())
        operator = next((each for each in family if each.inputs == kinds), operator)
        try:
            return Tree(operator, children, constant)
        except SmgjaxError as error:
            self._refuse(node, str(error))

    def _signal(self, node: ast.Call, operator: Operator, depth: int) -> Tree:
        settings: dict[str, Any] = {}
        for argument in node.args:
            if isinstance(argument, ast.Name) and argument.id == SAME and argument is node.args[-1]:
                if node.keywords or operator not in self._settings:
                    advice = f"stands for all the settings of an earlier {operator.name}"
                    self._refuse(argument, f"`{SAME}` {advice}.")
                return with_settings(operator(), self._settings[operator] | settings)
            metric = self.read(argument, depth + 1)
            reads_vectors = any(each.kind is Kind.VECTOR for _, each in metric.walk())
            scores = reads_vectors and metric.kind is Kind.SCALAR
            if settings or not scores or not is_of_vectors(metric):
                advice = "names its settings, after at most one formula of u and v"
                self._refuse(argument, f"{operator.name} {advice}.")
            settings[METRIC] = metric
        for each in node.keywords:
            value = each.value.id if isinstance(each.value, ast.Name) else self._number(each.value)
            if each.arg in (None, METRIC) or value is None:
                self._refuse(each.value, "A setting is a name, = and a number or a word.")
            if each.arg in settings:
                self._refuse(each.value, f"{each.arg} is given twice.")
            settings[str(each.arg)] = value
        self._settings[operator] = {name: x for name, x in settings.items() if name != METRIC}
        return with_settings(operator(), settings)

    def _written_weights(self, node: ast.expr, arguments: Sequence[ast.expr]) -> Tree:
        values = []
        for argument in arguments:
            if (value := self._number(argument)) is None:
                self._refuse(argument, "weights takes a number for each dimension, or none at all.")
            values.append(value)
        if self._weights not in (None, tuple(values)):
            self._refuse(node, "Every use of weights shares them, so write their numbers once.")
        self._weights = tuple(values)
        return Tree(op.WEIGHTS, values=self._weights)

    def _named(self, node: ast.Name) -> Operator:
        if node.id not in self._operators:
            self._refuse(node, f"Unknown operator {node.id}.{suggestion(node.id, self._operators)}")
        return self._operators[node.id]

    def _number(self, node: ast.expr) -> float | None:
        sign = 1
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            sign, node = -1, node.operand
        if not isinstance(node, ast.Constant) or not isinstance(node.value, int | float):
            return None
        if node.value > LARGEST_CONSTANT:
            self._refuse(node, f"A constant may be at most {LARGEST_CONSTANT:g} in size.")
        return sign * float(node.value)

    def _refuse(self, node: ast.expr, cause: str) -> NoReturn:
        raise FormulaError(cause, self._text, _indent(self._text) + node.col_offset) from None
