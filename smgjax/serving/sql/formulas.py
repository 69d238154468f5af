"""Formulas as SQL, in the functions of `operators.sql`."""

import re
from collections.abc import Sequence
from typing import Any

from smgjax.metrics import operators as op
from smgjax.metrics.blends import substituted
from smgjax.metrics.separation import ABS, STRETCH
from smgjax.metrics.tree import Kind, Operator, Tree
from smgjax.serving.spelling import expression

_FORMS = {
    op.PLUS: "({} + {})",
    op.MINUS: "({} - {})",
    op.TIMES: "({} * {})",
    op.NEGATE: "(- {})",
    op.TANH: "tanh({})",
    op.ASINH: "asinh({})",
    op.NUMBER: "({!r})::float8",
    op.ONES: "array_fill(1::float8, ARRAY[cardinality(u)])",
}
_WINDOWS = {
    op.Z: "{schema}.standardised({0}, avg({0}) OVER (), stddev_pop({0}) OVER (), "
    "max(abs({0})) OVER ())",
    op.RRF: "CASE WHEN {0} = 0 THEN 0 ELSE 1 / (60 + rank() OVER "
    "(PARTITION BY {0} = 0 ORDER BY {0} DESC))::float8 END",
}
_BY_PGVECTOR = (op.DOT, op.COS, op.L2_DISTANCE)


def to_sql(tree: Tree, schema: str, weights: str = "") -> str:
    """An expression over `u`, `v`, `popularity` and `lexical`."""

    def spell(operator: Operator, *arguments: Any) -> str:
        if operator is op.WEIGHTS:
            return f"'{weights}'::float8[]"
        return _spelled(schema, operator, *arguments)

    return expression(tree, spell)


def metric_sql(metric: Tree, schema: str) -> str:
    """A signal's formula of vectors, or its name if pgvector computes it."""
    plain = metric.operator in _BY_PGVECTOR and metric.children == (op.U(), op.V())
    return metric.operator.name if plain else to_sql(metric, schema)


def query_sql(parts: Sequence[Tree], schema: str, weights: str, padding: int) -> str:
    """The array that the index is searched with, from `u`."""
    spelled = [(each.kind, to_sql(each, schema, weights)) for each in parts]
    arrays = [text if kind is Kind.VECTOR else f"ARRAY[{text}]" for kind, text in spelled]
    return " || ".join(arrays + ["ARRAY[0::float8]"] * padding)


def blend_sql(tree: Tree, leaves: Sequence[Tree], schema: str) -> str:
    """A query for the items of $1 in the formula's order.

    $2 has each leaf's values in turn, $3 of each, and $4 is the length of the history.
    """
    columns = {Operator(f"x{place}", (), Kind.SCALAR): leaf for place, leaf in enumerate(leaves)}
    for column, leaf in columns.items():
        tree = substituted(tree, leaf, column())
    windows: dict[str, tuple[str, int]] = {}

    def spell(operator: Operator, *arguments: Any) -> str:
        if operator in columns:
            return operator.name
        if operator is op.HISTORY:
            return f"{schema}.symlog($4)"
        if operator not in _WINDOWS:
            return _spelled(schema, operator, *arguments)
        within = re.findall(r'(?<!")\bw\d+\b', arguments[0])
        depth = 1 + max((own for name, own in windows.values() if name in within), default=0)
        window = _WINDOWS[operator].format(*arguments, schema=schema)
        return windows.setdefault(window, (f"w{len(windows)}", depth))[0]

    score = expression(tree, spell)
    values = ", ".join(f"$2[{n} * $3 + place] AS {x.name}" for n, x in enumerate(columns))
    rows = f"SELECT *, {values} FROM unnest($1) WITH ORDINALITY l (number, place) OFFSET 0"
    for layer in sorted({depth for _, depth in windows.values()}):
        own = (f"{text} AS {name}" for text, (name, depth) in windows.items() if depth == layer)
        rows = f"SELECT *, {', '.join(own)} FROM ({rows}) layer OFFSET 0"
    return f"SELECT array_agg(number ORDER BY {score} DESC, place) FROM ({rows}) scored"


def _spelled(schema: str, operator: Operator, *arguments: Any) -> str:
    if operator in _FORMS:
        return _FORMS[operator].format(*arguments)
    assert operator in (*op.TABLE, ABS, STRETCH), operator.name
    return f"{schema}.{operator.name}({', '.join(arguments)})" if arguments else operator.name
