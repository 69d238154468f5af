"""Reading a stored formula whose operators are not all at hand."""

import ast
from collections.abc import Sequence

from smgjax.metrics import operators as op
from smgjax.metrics.tree import Kind, Operator


def stand_ins(formula: str, given: Sequence[Operator] = ()) -> list[Operator]:
    """For a printed formula's operators that were not given, ones that can be shown but not run.

    A run folder keeps only their names. Their kinds follow from their places in the formula. A name
    that stands alone, or has settings, is a signal's.
    """
    built_in = *op.ALL, *map(op.signal, op.SIGNAL_NAMES)
    known, output = {each.name: each for each in (*built_in, *given)}, -1
    try:
        nodes = list(ast.walk(ast.parse(formula)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    signals = [op.signal(each) for each in _signal_names(nodes) if each not in known]
    known |= {each.name: each for each in signals}

    def name(node: ast.AST) -> str:
        """All that is printed without a name is arithmetic on scalars, as `plus` is."""
        return getattr(getattr(node, "func", node), "id", op.PLUS.name)

    def arguments(node: ast.AST) -> list[ast.expr]:
        children = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
        return [each for each in children if isinstance(each, ast.expr)]

    kinds = {(n, place): kind for n in known for place, kind in enumerate(known[n].inputs)}
    kinds |= {(each.name, output): each.output for each in known.values()}
    kinds |= {(each.name, 0): Kind.SCALAR for each in known.values() if each.is_signal}
    links = [
        ((name(node), place), (name(child), output))
        for node in nodes
        for place, child in enumerate(arguments(node))
    ]
    calls = {name(node): len(node.args) for node in nodes if isinstance(node, ast.Call)}
    missing = [each for each in calls if each not in known]
    for _ in range(3 * len(missing)):  # Each pass settles at least one kind that can be settled.
        for a, b in links:
            if kind := kinds.get(a) or kinds.get(b):
                kinds[a] = kinds[b] = kind
    return signals + [
        Operator(
            each,
            tuple(kinds.get((each, place), Kind.VECTOR) for place in range(calls[each])),
            kinds.get((each, output), Kind.VECTOR),
            apply=lambda *arguments: NotImplemented,
        )
        for each in missing
    ]


def _signal_names(nodes: Sequence[ast.AST]) -> list[str]:
    called = {node.func for node in nodes if isinstance(node, ast.Call) and not node.keywords}
    words = {node.value for node in nodes if isinstance(node, ast.keyword)}
    names = (node for node in nodes if isinstance(node, ast.Name))
    return sorted({node.id for node in names if node not in called and node not in words})
