import numpy as np
import pytest

from smgjax.metrics import operators as op
from smgjax.metrics.parsing import parse
from smgjax.metrics.printing import to_text
from smgjax.metrics.separation import Obstacle, is_servable, separate
from smgjax.metrics.simplifying import frozen
from smgjax.metrics.tree import Depends, Tree
from tests.metrics import oracle
from tests.serving.own import BLEND, LARGER

D = 5
RNG = np.random.default_rng(0)
U, V = RNG.normal(size=(6, 1, D)), RNG.normal(size=(1, 30, D))
FEATURES = np.r_[0, 0, RNG.random(28)].reshape(1, 30, 1)
PARAMS = np.zeros(100), RNG.normal(size=D)
EXTRA = {
    "abs": np.abs,
    "scale": lambda a, c: np.asarray(c)[..., None] * a,
    "larger": np.maximum,
    "blend": lambda a, b: a + 0.5 * b,
}

# Each formula with the vectors and the scalars in its transforms.
INDEX = {
    "dot(u, v)": (1, 0),
    "cos(u, v)": (1, 0),
    "l2_distance(u, v)": (1, 1),
    "-l2_distance(u, v)": (1, 1),
    "-l2_distance(u, v) ** 3": (1, 1),
    "-l2_distance(unit(u), hadamard(weights, v))": (1, 1),
    "l2_norm(add(u, v))": (1, 1),
    "l2_norm(hadamard(u, v))": (1, 0),
    "l1_norm(hadamard(u, v))": (1, 0),
    "l1_distance(hadamard(u, v), u)": (1, 0),
    "l1_distance(add(u, v), add(u, ones))": (0, 1),
    "dot(add(u, v), sub(u, v))": (0, 1),
    "dot(u, add(v, ones))": (1, 0),
    "dot(project(u, v), v)": (1, 0),
    "dot(project(u, v), ones)": (1, 0),
    "dot(u, project(u, add(v, u))) * 0 + dot(u, v)": (1, 0),
    "dot(project(u, add(u, v)), add(u, v))": (1, 0),
    "dot(hadamard(u, v), add(u, v))": (2, 0),
    "cos(u, project(v, ones))": (1, 0),
    "dot(u, v) + dot(u, unit(v))": (1, 0),
    "dot(u, v) + cos(u, v)": (2, 0),
    "dot(u, v) + tanh(dot(u, v))": (1, 0),
    "dot(u, v) + learned(0) * popularity": (1, 1),
    "-l2_distance(u, v) ** 2 + learned(1) * popularity": (1, 1),
    "dot(u, v) / l1_norm(v) - l1_norm(u)": (1, 0),
    "learned(4) * dot(u, v) / (l2_norm(u) * l2_norm(v) ** learned(0.5))": (1, 0),
    "dot(u, v) / (l2_norm(u) * l2_norm(v)) ** learned(0.5)": (1, 0),
    "dot(u, v) / sqrt(l2_norm(u) * l1_norm(v))": (1, 0),
    "symlog(softplus(3 * tanh(cos(u, v)) - l2_norm(u))) / l1_norm(u)": (1, 0),
    "dot(u, ones) * tanh(dot(u, v))": (1, 0),
    "sqrt(dot(u, v))": (1, 0),
    "1 / (1 + l2_distance(u, v))": (1, 1),
    "l2_distance(u, v) ** learned(-1)": (1, 1),
    "0.5 ** square(l2_distance(u, v))": (1, 1),
    "-l2_distance(u, v) / l2_norm(v)": (1, 2),
    "tanh(dot(u, ones)) * l1_norm(v)": (0, 1),
    "l2_norm(u)": (0, 1),
    "dot(larger(u, ones), larger(v, ones))": (1, 0),
    "-l2_norm(blend(u, v))": (1, 1),
}
RERANK = [
    "-l1_distance(u, v)",
    "l1_norm(add(u, v))",
    "cos(add(u, v), v)",
    "dot(u, unit(add(u, v)))",
    "dot(u, project(u, v))",
    "square(dot(u, v))",
    "dot(u, v) ** 3",
    "1 / dot(u, v)",
    "1 / sqrt(dot(u, v))",
    "dot(u, v) - tanh(dot(u, v)) * 2",
    "tanh(dot(u, v)) + popularity",
    "-l2_distance(u, v) + learned(0) * popularity",
    "l2_distance(u, v) * dot(v, ones)",
    "l2_distance(u, v) ** learned(2) + popularity",
    "learned(1) * l1_distance(u, v) - learned(1) * l1_distance(u, v) + dot(u, v)",
    "dot(larger(u, v), ones)",
]


def trained(tree, rng):
    """The formula with any value, of either sign, for each learned constant."""
    if tree.operator is op.LEARNED:
        return op.NUMBER(constant=rng.normal())
    return Tree(tree.operator, tuple(trained(child, rng) for child in tree.children), tree.constant)


def in_order(tree):
    """Checks every two items that the formula tells apart, and counts them."""
    inputs = U, V, PARAMS, FEATURES
    scores, tolerance = oracle.with_tolerance(tree, *inputs, rounding=1e-11, extra=EXTRA)
    found = separate(tree)
    assert not isinstance(found, Obstacle), to_text(tree)
    assert not any(Depends.ITEM in part.depends for part in found.query)
    assert not any(Depends.USER in part.depends for part in found.item)
    query, item = (
        np.dstack([oracle.evaluate(part, *inputs, extra=EXTRA) for part in side]) for side in found
    )
    assert query.shape[-1] == item.shape[-1] == found.width(D)
    products = query[:, 0] @ item[0].T
    with np.errstate(invalid="ignore"):
        ahead = (scores - tolerance)[:, :, None] > (scores + tolerance)[:, None, :]
    assert (products[:, :, None] > products[:, None, :])[ahead].all(), to_text(tree)
    return ahead.sum()


def test_minus_the_squared_distance_takes_one_more_dimension():
    found = separate(parse("-square(l2_distance(u, v))"))
    assert [to_text(part) for part in found.query] == ["scale(u, 2)", "-1"]
    assert [to_text(part) for part in found.item] == ["v", "dot(v, v)"]


@pytest.mark.parametrize("text", INDEX)
def test_known_formulas_separate_into_narrow_vectors(text):
    tree = parse(text, [LARGER, BLEND])
    vectors, scalars = INDEX[text]
    assert is_servable(tree)
    assert separate(tree).width(100) == 100 * vectors + scalars
    assert in_order(frozen(tree)) or text == "l2_norm(u)"


@pytest.mark.parametrize("text", RERANK)
def test_known_formulas_do_not_separate(text):
    tree = parse(text, [LARGER])
    assert not is_servable(tree)
    assert isinstance(separate(tree), Obstacle)


def test_whatever_is_called_servable_ranks_as_its_inner_product():
    rng = np.random.default_rng(1)
    servable = [tree for tree in oracle.random_trees(600) if is_servable(tree)]
    telling = sum(in_order(trained(tree, rng)) > 1000 for tree in servable)
    assert 200 < telling <= len(servable) < 500


def test_a_formula_at_the_limits_gets_an_answer():
    nested = "add(u, v)"
    for _ in range(14):
        nested = f"add(v, project(u, {nested}))"
    assert not is_servable(parse(f"dot(u, {nested})"))
    assert not is_servable(parse("l2_distance(scale(u, 1e30), scale(v, 1e29))"))
