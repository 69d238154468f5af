"""Tokens, and the mask, against an enumeration of every small formula."""

import dataclasses
import itertools

import numpy as np
import pytest

from smgjax.errors import SmgjaxError
from smgjax.metrics import operators as op
from smgjax.metrics.language import PAPER, WIDE, Language
from smgjax.metrics.sampling import random_tree_of_any_size
from smgjax.metrics.tree import Kind, Tree
from smgjax.searching.tokens import PAD, Grammar, decode, encode, longest, vocabulary
from tests.searching.targets import GATE, names

LEAVES = (op.U, op.V, op.ONES)


def every_tree(language, kind, operations):
    """Those with exactly that many operations."""
    if not operations:
        yield from (Tree(leaf, (), 1 if leaf.constant else None) for leaf in language.leaves(kind))
    for operator in language.functions(kind):
        for shares in itertools.product(range(operations), repeat=len(operator.inputs)):
            if sum(shares) == operations - 1:
                parts = map(every_tree, itertools.repeat(language), operator.inputs, shares)
                for children in itertools.product(*parts):
                    yield Tree(operator, children, 1 if operator.constant else None)


def every_row(grammar, draft):
    options = np.flatnonzero(grammar.allowed(draft)).tolist()
    assert options, "a dead end"
    if options == [PAD]:
        yield ()
        return
    for token in options:
        for rest in every_row(grammar, grammar.after(draft, token)):
            yield (grammar.operators[token - 1].name, *rest)


def test_a_row_is_the_operators_in_prefix_order():
    tree = op.DOT(op.SCALE(op.V(), constant=2), op.U())
    assert encode(("u", "v", "dot", "scale"), [tree], 6).tolist() == [[3, 4, 2, 1, 0, 0]]
    assert encode(("u", "v", "dot", "scale"), [tree], 2).tolist() == [[3, 4, 2, 1]]
    with pytest.raises(SmgjaxError, match="operator scale is not among u, v, dot"):
        encode(("u", "v", "dot"), [tree], 6)


@pytest.mark.parametrize("language", [PAPER, WIDE, WIDE.extended([GATE])])
def test_random_formulas_are_allowed_and_come_back(language):
    rng, grammar = np.random.default_rng(0), Grammar(language)
    trees = [random_tree_of_any_size(rng, language) for _ in range(100)]
    rows = encode(vocabulary(language), trees, longest(language))
    assert rows.shape == (100, 25)
    for tree, row in zip(trees, rows.tolist(), strict=True):
        assert names(decode(rng, language, row)) == names(tree)
        assert grammar.masks(row) is not None


@pytest.mark.parametrize(
    "language",
    [
        Language(PAPER.operators, 1),
        Language(PAPER.operators, 2),
        Language(WIDE.operators, 2),
        Language((*LEAVES, op.L2_NORM, op.PLUS, op.NEG), 4),
        Language((*LEAVES, op.L2_NORM, op.ADD, op.TIMES, op.NUMBER, GATE), 3),
        Language((*LEAVES, op.L2_NORM, op.DOT, GATE), 4),
    ],
)
def test_the_mask_allows_exactly_what_the_language_admits(language):
    sizes = range(language.max_operations + 1)
    trees = [tree for size in sizes for tree in every_tree(language, Kind.SCALAR, size)]
    admitted = {tuple(names(tree)) for tree in trees if language.admits(tree)}
    grammar = Grammar(language)
    assert admitted
    assert set(every_row(grammar, grammar.start)) == admitted


@pytest.mark.parametrize("favourite", [op.NEG, op.ADD])
def test_the_deepest_and_the_largest_formula_are_admitted(favourite):
    language = dataclasses.replace(PAPER, max_operations=500)
    grammar, wanted, row = Grammar(language), language.operators.index(favourite) + 1, []
    draft = grammar.start
    while draft.places:
        allowed = grammar.allowed(draft)
        row.append(wanted if allowed[wanted] else int(allowed.argmax()))
        draft = grammar.after(draft, row[-1])
    tree = decode(np.random.default_rng(0), language, row)
    assert tree.operations == 31
    assert tree.size <= grammar.length
    assert language.admits(tree)


def test_a_formula_without_the_item_has_no_masks():
    row = encode(vocabulary(PAPER), [op.DOT(op.U(), op.U())], 5)[0]
    assert Grammar(PAPER).masks(row) is None


def test_a_language_without_a_formula_is_refused():
    with pytest.raises(SmgjaxError, match="--max_operations"):
        Grammar(Language((*LEAVES, op.L2_NORM, op.PLUS), 2))
