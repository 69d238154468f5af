import dataclasses

import numpy as np
import pytest

from smgjax.metrics import language
from smgjax.metrics.equivalence import find_twin, make_probe, remember, signature
from smgjax.metrics.parsing import parse
from smgjax.metrics.sampling import random_tree
from smgjax.metrics.scaling import spread, with_spread
from smgjax.searching import screening
from smgjax.training.jobs import Candidate
from tests.metrics import oracle


@pytest.fixture(scope="module")
def probe():
    return make_probe(language.WIDE, 16)


def candidate(text):
    return Candidate(parse(text), "bpr", 0.01, 0.0)


def twins(rule, first, second):
    known = remember((), rule.signature(first), "first")
    return find_twin(known, rule.signature(second), rule.length_tolerance) == "first"


@pytest.mark.parametrize(
    ("first", "second", "in_scores", "in_ranking"),
    [
        ("dot(u, v)", "dot(neg(v), neg(u))", True, True),
        ("cos(u, v)", "dot(unit(u), unit(scale(v, 3)))", True, True),
        ("dot(u, v)", "dot(project(u, v), v)", True, True),
        ("l2_norm(hadamard(v, sub(project(u, u), u)))", "dot(sub(u, u), v)", True, True),
        ("dot(u, v)", "dot(u, add(v, ones))", False, True),
        ("dot(u, v)", "1.1 * dot(u, v) + l1_norm(u)", False, True),
        ("dot(u, v)", "dot(add(u, ones), v)", False, False),
        ("dot(u, v)", "-dot(u, v)", False, False),
        ("1e-6 * dot(u, v)", "1e-6 * cos(u, v)", False, False),
        ("dot(u, v)", "dot(hadamard(u, weights), v)", False, False),
        ("dot(u, v)", "dot(u, v) + learned(0) * popularity", False, False),
    ],
)
def test_which_formulas_are_equivalent(probe, first, second, in_scores, in_ranking):
    pair = candidate(first), candidate(second)
    assert twins(screening.same_scores(probe), *pair) == in_scores
    assert twins(screening.same_ranking(probe), *pair) == in_ranking


def test_other_settings_make_another_candidate(probe):
    dot = candidate("dot(u, v)")
    assert not twins(screening.same_ranking(probe), dot, dataclasses.replace(dot, l2=1.0))


def test_a_factor_is_no_disguise_once_the_spread_is_set(probe):
    disguised = with_spread(probe, parse("dot(scale(u, 7), add(v, ones))"), 1.0)
    assert spread(probe, disguised) == pytest.approx(1, rel=0.05)
    dot = candidate("dot(u, v)")
    assert twins(screening.same_ranking(probe), dot, dataclasses.replace(dot, metric=disguised))


def test_twins_are_exactly_those_that_an_oracle_finds_on_other_vectors(probe):
    rng = np.random.default_rng(0)
    u, v = rng.normal(size=(2, 50, 16))
    known, kept = (), []
    for _ in range(400):
        tree = random_tree(rng, language.PAPER, 2)
        scores, own = oracle.evaluate(tree, u, v), signature(probe(tree).scores)
        expected = any(np.allclose(scores, other, rtol=1e-7, atol=1e-9) for other in kept)
        assert (find_twin(known, own) is not None) == expected, tree
        if not expected:
            known, kept = remember(known, own, tree), [*kept, scores]
    assert 100 < len(kept) < 380


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("dot(sub(u, u), v)", "every item the same"),
        ("l2_norm(add(u, sub(v, v)))", "every item the same"),
        ("dot(add(u, v), ones)", "every user the same"),
        ("dot(scale(u, 1e30), scale(v, 1e30))", "not finite"),
    ],
)
def test_hopeless_formulas_are_rejected(probe, text, reason):
    assert reason in screening.could_win(probe)(candidate(text))


@pytest.mark.parametrize(
    ("text", "repaired"),
    [
        ("l2_distance(u, v)", "-l2_distance(u, v)"),
        ("3 * cos(neg(u), v)", "-3 * cos(neg(u), v)"),
        ("-2 * dot(u, v)", "2 * dot(u, v)"),
        ("l1_norm(add(u, v))", "l1_norm(add(u, v))"),
    ],
)
def test_a_wrong_sign_is_repaired(probe, text, repaired):
    assert screening.could_win(probe)(candidate(text)).name == repaired
