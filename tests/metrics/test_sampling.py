"""Languages, random formulas and mutation, against sections 3.2.1 and 3.2.2 of the paper."""

import collections
import dataclasses

import numpy as np
import pytest

from smgjax.errors import SmgjaxError
from smgjax.metrics import operators as op
from smgjax.metrics.language import PAPER, WIDE, Language, covering
from smgjax.metrics.mutation import delete, insert, mutate, replace
from smgjax.metrics.parsing import parse
from smgjax.metrics.printing import to_text
from smgjax.metrics.sampling import random_tree, random_tree_of_any_size
from smgjax.metrics.tree import Kind, Operator
from tests.metrics.oracle import random_trees

both_languages = pytest.mark.parametrize("language", [PAPER, WIDE], ids=["paper", "wide"])
LEAVES = ["u", "v", "ones"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def outcomes(mutation, text, rng):
    """Every child of a formula of the paper's language, with any drawn constant shown as 7."""
    tree, found = parse(text), set()
    for child in filter(None, (mutation(rng, PAPER, tree) for _ in range(2500))):
        for path, node in child.walk():
            if node.constant is not None:
                child = child.graft(path, dataclasses.replace(node, constant=7))
        found.add(to_text(child))
    return found


def over(child, unary, binary):
    """Each of those operators over the child, with any leaf on either side."""
    return {
        *(f"scale({child}, 7)" if name == "scale" else f"{name}({child})" for name in unary),
        *(f"{name}({child}, {leaf})" for name in binary for leaf in LEAVES),
        *(f"{name}({leaf}, {child})" for name in binary for leaf in LEAVES),
    }


@both_languages
@pytest.mark.parametrize("levels", [1, 2, 3])
def test_a_random_tree_has_every_leaf_at_the_same_depth(rng, language, levels):
    for _ in range(50):
        tree = random_tree(rng, language, levels)
        assert language.admits(tree)
        assert {len(path) for path, node in tree.walk() if not node.children} == {levels}


def test_no_leaf_is_drawn_again_until_u_and_v_both_have_been(rng):
    for _ in range(200):
        drawn = set()
        for _, node in random_tree(rng, PAPER, 3).walk():
            if not node.children:
                assert node.operator not in drawn
                drawn.add(node.operator)
                drawn = set() if {op.U, op.V} <= drawn else drawn


@both_languages
def test_trees_of_any_size_cover_the_sizes_and_the_operators(language):
    trees = random_trees(600, languages=[language])
    sizes = collections.Counter(tree.operations for tree in trees)
    assert all(map(language.admits, trees))
    assert sorted(sizes) == list(range(1, 13)) and min(sizes.values()) >= 25
    assert {node.operator for tree in trees for _, node in tree.walk()} == set(language.operators)
    assert trees[:20] == random_trees(20, languages=[language])


def test_drawing_ends_where_no_formula_fits(rng):
    with pytest.raises(SmgjaxError, match="Lower --levels"):
        random_tree(rng, PAPER, 60)
    with pytest.raises(SmgjaxError, match="Raise --max_operations"):
        random_tree_of_any_size(rng, Language((op.U, op.V, op.ADD, op.L2_NORM), 1))


def test_a_language_with_no_vector_operator_can_be_drawn_from(rng):
    language = Language((op.U, op.V, op.DOT, op.TANH))
    assert language.admits(random_tree(rng, language, 3))
    assert all(map(language.admits, random_trees(20, languages=[language])))


def test_a_large_limit_still_gives_formulas_that_can_be_read(rng):
    language = dataclasses.replace(WIDE, max_operations=500)
    for _ in range(20):
        tree = random_tree_of_any_size(rng, language)
        assert parse(to_text(tree)) == tree
    deep = parse("dot(u, v)")
    for _ in range(31):
        assert language.admits(deep)
        deep = op.TANH(deep)
    assert not language.admits(deep)


def test_insertion_puts_any_fitting_operator_above_any_node(rng):
    vectors = ["unit", "neg", "scale"], ["add", "sub", "hadamard", "project"]
    assert outcomes(insert, "dot(u, v)", rng) == {
        *(f"dot({each}, v)" for each in over("u", *vectors)),
        *(f"dot(u, {each})" for each in over("v", *vectors)),
    }


def test_deletion_moves_up_either_child_that_fits(rng):
    assert outcomes(delete, "dot(unit(u), add(v, ones))", rng) == {
        "dot(u, add(v, ones))",
        "dot(unit(u), v)",
        "dot(unit(u), ones)",
    }
    assert outcomes(delete, "dot(u, v)", rng) == set()


def test_replacement_keeps_adds_or_drops_a_child_as_the_arity_asks(rng):
    assert outcomes(replace, "dot(neg(u), v)", rng) == {
        *(f"{name}(neg(u), v)" for name in ["cos", "l1_distance", "l2_distance"]),
        *(f"{name}({child})" for name in ["l1_norm", "l2_norm"] for child in ["neg(u)", "v"]),
        *(
            f"dot({each}, v)"
            for each in over("u", ["unit", "scale"], ["add", "sub", "hadamard", "project"])
        ),
    }


@both_languages
def test_a_long_line_of_mutations_stays_legal(rng, language):
    tree = random_tree(rng, language)
    for _ in range(500):
        parent, tree = tree, mutate(rng, language, tree)
        assert tree != parent and language.admits(tree) and parse(to_text(tree)) == tree


def test_the_three_mutations_are_equally_likely(rng):
    tree = parse("dot(unit(u), neg(v))")
    changes = collections.Counter(mutate(rng, PAPER, tree).operations for _ in range(600))
    assert sorted(changes) == [2, 3, 4] and min(changes.values()) >= 160


def test_a_formula_with_no_legal_change_comes_back(rng):
    tree = parse("dot(u, v)")
    assert mutate(rng, Language((op.U, op.V, op.DOT), 1), tree) == tree


def test_what_a_language_admits():
    wide, long = parse("-dot(u, v)"), parse("dot(u, " + "-" * 12 + "v)")
    assert WIDE.admits(wide) and not PAPER.admits(wide)
    assert not any(map(WIDE.admits, [long, parse("dot(u, ones)"), op.ADD(op.U(), op.V())]))
    assert all(map(covering([wide, long]).admits, [wide, long]))


def test_a_users_operator_is_drawn_and_mutated_in(rng):
    own = Operator("mix", (Kind.SCALAR, Kind.VECTOR), Kind.VECTOR, lambda s, a: s[..., None] + a)
    language = PAPER.extended([own])
    drawn = random_trees(50, languages=[language])
    mutated = [mutate(rng, language, parse("dot(u, v)")) for _ in range(100)]
    for trees in (drawn, mutated):
        assert all(map(language.admits, trees)) and not all(map(PAPER.admits, trees))


def test_a_language_refuses_what_it_cannot_use():
    for extra, cause in [
        ("relu", "Expected an Operator"),
        (Operator("tanh", (Kind.SCALAR,), Kind.SCALAR, abs), "already an operator"),
        (Operator("age", (), Kind.SCALAR), "one or two arguments"),
    ]:
        with pytest.raises(SmgjaxError, match=cause):
            PAPER.extended([extra])
    with pytest.raises(SmgjaxError, match="u and v"):
        Language((op.U, op.DOT))
    with pytest.raises(SmgjaxError, match="from vectors to a score"):
        Language((op.U, op.V, op.ADD, op.TANH))
    with pytest.raises(SmgjaxError, match="at least 1"):
        Language(PAPER.operators, 0)
