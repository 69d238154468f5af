import copy
import itertools
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from smgjax import Kind, Operator, SmgjaxError
from smgjax.research import (
    equivalence_classes,
    mutate,
    parse,
    random_formulas,
    to_text,
    trace,
)

MEAN = Operator("mean", (Kind.VECTOR, Kind.VECTOR), Kind.VECTOR, lambda a, b: (a + b) / 2)


@pytest.mark.parametrize("make", [int, np.int64, np.random.default_rng, jax.random.key])
def test_every_kind_of_seed_decides_what_is_drawn(make):
    assert random_formulas(make(1), 20) == random_formulas(make(1), 20)
    assert random_formulas(make(1), 20) != random_formulas(make(2), 20)
    children = [mutate(make(seed), "dot(unit(u), v)") for seed in (*range(8), *range(8))]
    assert children[:8] == children[8:] and len(set(children)) > 3


def test_a_generator_is_advanced():
    rng = np.random.default_rng(0)
    assert random_formulas(rng, 5) == random_formulas(0, 5) != random_formulas(rng, 5)


@pytest.mark.parametrize("language", ["paper", "wide"])
def test_what_is_drawn_and_mutated_keeps_to_the_limits_and_reads_back(language):
    rng = np.random.default_rng(0)
    limits = {"language": language, "operators": [MEAN], "max_operations": 5}
    drawn = random_formulas(rng, 60, levels=3, **limits)
    children = [mutate(rng, formula, **limits) for formula in drawn]
    assert len(set(drawn)) == 60 and all(a != b for a, b in zip(drawn, children, strict=True))
    for formula in (*drawn, *children):
        assert parse(to_text(formula), operators=[MEAN]) == formula
        assert sum(node.size > 1 for _, node in formula.walk()) <= 5
    text = " ".join(map(to_text, drawn))
    assert "mean(" in text and ("tanh(" in text) == (language == "wide")


def test_a_tree_prints_as_its_text():
    tree = parse("DOT(u, u+v) * 2")
    assert (f"{tree}", repr([tree])) == ("dot(u, add(u, v)) * 2", "[<Tree dot(u, add(u, v)) * 2>]")


def test_a_copied_or_pickled_tree_is_the_same_tree():
    trees = [*random_formulas(0, 50, levels=3, language="wide"), parse("dot(weights(1, 2) * u, v)")]
    assert pickle.loads(pickle.dumps(trees)) == trees
    trees.append(parse("dot(mean(u, v), v)", operators=[MEAN]))
    assert copy.deepcopy(trees) == [*map(copy.copy, trees)] == trees


def test_a_formula_with_lexical_can_be_mutated():
    children = [mutate(seed, "cos(u, v) + lexical", language="wide") for seed in range(5)]
    assert any("lexical" in to_text(child) for child in children)


def test_a_traced_formula_goes_through_jit_grad_and_vmap():
    u, v = np.random.default_rng(0).normal(size=(2, 5, 3)).astype(np.float32)
    score = trace("learned(0.5) * dot(u, v) - l1_distance(u, v)")
    assert np.allclose(score(u, v), (u * v).sum(1) / 2 - np.abs(u - v).sum(1), atol=1e-5)
    assert np.allclose(jax.jit(jax.vmap(jax.grad(score)))(u, v), v / 2 - np.sign(u - v), atol=1e-5)


def test_a_traced_formula_takes_its_other_leaves_by_name():
    score = trace("dot(weights * u, v) + 10 * lexical")
    assert score([1, 2], [3, 4], lexical=0.5) == 16
    assert score([1, 2], [3, 4], lexical=0.5, weights=jnp.array([2.0, 0.0])) == 11
    assert trace("dot(weights(2, 0.5) * u, v)")([1, 2], [3, 4]) == 10
    with pytest.raises(SmgjaxError, match="give it as lexical="):
        score([1, 2], [3, 4])
    with pytest.raises(SmgjaxError, match="Did you mean lexical"):
        score([1, 2], [3, 4], lexicon=1)


def test_equivalence_agrees_with_scores_on_other_vectors():
    formulas = random_formulas(3, 60)
    u, v = np.random.default_rng(1).normal(size=(2, 50, 64)).astype(np.float32)
    scores = [np.asarray(trace(formula)(u, v)) for formula in formulas]
    classes = equivalence_classes(formulas)
    for a, b in itertools.combinations(range(60), 2):
        assert (classes[a] == classes[b]) == np.allclose(scores[a], scores[b], 1e-4, 1e-4)
    assert 30 < len(set(classes)) < 60
    assert all(classes.tolist().index(each) == each for each in classes)


def test_equivalence_knows_the_dimensions_repeats_and_operators_of_your_own():
    formulas = ["dot(u, v) * dot(ones, ones)", "4 * dot(u, v)", "4 * dot(u, v)"]
    assert equivalence_classes(formulas).tolist() == [0, 1, 1]
    assert equivalence_classes(formulas, dimensions=4).tolist() == [0, 0, 0]
    own = parse("dot(mean(u, u), v)", operators=[MEAN])
    assert equivalence_classes([own, "dot(u, v)"]).tolist() == [0, 0]
    assert equivalence_classes([]).shape == (0,)


OTHER_MEAN = Operator("mean", (Kind.VECTOR,), Kind.VECTOR, lambda a: a)
BOTH_MEANS = [
    parse("dot(mean(u, u), v)", operators=[MEAN]),
    parse("dot(mean(u), v)", operators=[OTHER_MEAN]),
]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: random_formulas(None, 3), "A seed must be"),
        (lambda: random_formulas(-1, 3), "A seed must be"),
        (lambda: random_formulas(jax.random.split(jax.random.key(0)), 3), "one jax.random.key"),
        (lambda: random_formulas(0, 2.5), "n must be a whole number"),
        (lambda: random_formulas(0, 10**9), "n must be from 0 to 1,000,000"),
        (lambda: random_formulas(0, 100, levels=1), "Found only 8 different formulas"),
        (lambda: random_formulas(0, 3, language="narrow"), "Choose from: paper, wide"),
        (lambda: mutate(0, "tanh(dot(u, v))"), "has no tanh. Give language='wide'"),
        (lambda: mutate(0, BOTH_MEANS[0]), "has no mean. Give it in operators"),
        (lambda: mutate(0, "dot(unit(u), v)", max_operations=1), "Raise max_operations"),
        (lambda: trace("dot(u, v)")(1.0, 2.0), "end in the same dimensions"),
        (lambda: trace("dot(u, v)")(np.ones((3, 1)), np.ones(3)), r"are \(3, 1\) and \(3,\)"),
        (lambda: to_text(3), "a Tree or text, not int"),
        (lambda: equivalence_classes("dot(u, v)"), "in a list, not a str"),
        (lambda: equivalence_classes({"dot(u, v)"}), "in a list, not a set"),
        (lambda: equivalence_classes(["dot(u, v)", "dto(u, v)"]), r"formulas\[1\]: Unknown"),
        (lambda: equivalence_classes([[*parse("dot(u, v)").walk()][1][1]]), "u gives a vector"),
        (lambda: equivalence_classes(BOTH_MEANS), "two different operators named mean"),
    ],
)
def test_mistakes_get_a_message(call, message):
    with pytest.raises(SmgjaxError, match=message):
        call()
