"""A blend's text, and what is said of a wrong one."""

import pytest

from smgjax import SmgjaxError
from smgjax.blending.encoders import all_signals, encoder_leaf
from smgjax.blending.jobs import resolved
from smgjax.blending.leaves import Leaf
from smgjax.metrics.blends import is_blend, sum_of, terms_of
from smgjax.metrics.parsing import parse
from smgjax.metrics.printing import to_latex, to_text
from smgjax.training.config import ComputeConfig, TrainingConfig

SIGNALS = all_signals(TrainingConfig(), ComputeConfig())


@pytest.mark.parametrize(
    "text",
    [
        "z(graph)",
        "ease(b=-0.5, l2=0.001, top=0)",
        "trend(half_life=1e+18)",
        "wals(cos(u, v), alpha=1.5, recent=2)",
        "lightgcn(-l2_distance(u, v), loss=bpr, rate=1e-05, seed=4294967295)",
        "z(near(gap=0.0001)) - 0.25 * history * asinh(z(sqrt(spectral(rank=32))))",
        "-z(own(half_life=20)) + z(popularity)",
    ],
)
def test_text_comes_back_as_it_was(text):
    tree = parse(text)
    assert to_text(tree) == text and is_blend(tree) and resolved(tree, SIGNALS) == tree
    assert "=" not in to_latex(tree) and to_latex(tree).count("{") == to_latex(tree).count("}")


@pytest.mark.parametrize("name", SIGNALS)
def test_every_value_that_tuning_can_reach_is_read_back(name):
    leaf = Leaf.of(parse(name), SIGNALS)
    assert parse(to_text(leaf.changed())) == leaf.tree
    for key, setting in leaf.ladders.items():
        for value in setting.ladder:
            tree = parse(to_text(leaf.changed(**{key: value})))
            assert Leaf.of(tree, SIGNALS).settings == leaf.settings | {key: value}


def test_order_case_and_spelling_make_no_other_formula():
    one, other = parse("Graph( steps = 2.0 , BETA=1e-1 )"), parse("graph(beta=0.1, steps=2)")
    assert one == other and hash(one) == hash(other) and one != parse("graph(steps=2)")


@pytest.mark.parametrize("text", ["ease", "wals", "popularity", "dot(u, v) + popularity"])
def test_a_baseline_and_a_trained_formula_are_no_blends(text):
    assert not is_blend(parse(text))


@pytest.mark.parametrize(
    ("named", "expected"),
    [(None, "wals(cos(u, v))"), (TrainingConfig(encoder="lightgcn"), "lightgcn(cos(u, v)")],
)
def test_bare_vectors_are_those_of_wals_or_of_the_named_encoder(named, expected):
    found = resolved(parse("z(cos(u, v)) + z(graph)"), SIGNALS, named and encoder_leaf(named))
    assert to_text(found).startswith(f"z({expected}")


def test_a_sum_is_split_into_its_terms_and_joined_again():
    terms = terms_of(parse("z(graph) - 2 * (z(ease) - 0.25 * -z(trend))"))
    assert [term.weight for term in terms] == [1, -2, -0.5]
    assert to_text(sum_of(terms)) == "z(graph) - 2 * z(ease) - 0.5 * z(trend)"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("graph(step=2)", "graph has no setting step.*steps"),
        ("graph(colour=2)", "It has: .*steps, beta"),
        ("trend(recent=2)", "trend has no setting recent"),
        ("graph(steps=1.5)", "steps of graph must be a whole number from 1 to 8, not 1.5"),
        ("graph(steps=0)", "from 1 to 8, not 0"),
        ("graph(beta=high)", "must be a number from -0.5 to 1.5, not high"),
        ("graph(half_life=-1)", "half_life of graph must be a number from 0"),
        ("mf(loss=nope)", "must be one of .*bpr.*, not nope"),
        ("mf(loss=2)", "must be one of .*, not 2"),
        ("graph(steps=1, steps=2)", "steps is given twice|repeated"),
        ("graph(steps=1 + 1)", "A setting is a name, = and a number or a word"),
        ("graph(**u)", "A setting is a name"),
        ("graph(2)", "graph .*(names its settings|has no vectors)"),
        ("wals(64)", "wals names its settings"),
        ("wals(u)", "wals names its settings"),
        ("wals(z(graph))", "at most one formula of u and v"),
        ("wals(dot(u, v), cos(u, v))", "at most one formula of u and v"),
        ("graph(cos(u, v))", "graph has no vectors"),
        ("z(popularity(recent=2))", "popularity takes no settings"),
        ("z(grpah)", "Unknown operator grpah.*graph"),
        ("learned(1) * z(graph)", "is not trained"),
        ("z(history)", "gives every item the same score"),
    ],
)
def test_a_wrong_blend_is_refused_with_its_cause(text, message):
    with pytest.raises(SmgjaxError, match=message):
        resolved(parse(text), SIGNALS)
