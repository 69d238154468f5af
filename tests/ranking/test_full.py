"""Full ranking on both paths. Most tests share one set of shapes, and so one compilation."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.sparse import csr_array

from smgjax.errors import SmgjaxError
from smgjax.metrics import operators as op
from smgjax.metrics.language import WIDE, Language
from smgjax.metrics.parsing import parse
from smgjax.metrics.printing import to_text
from smgjax.metrics.tracing import initial_params, shape_of
from smgjax.metrics.tree import Kind, Operator
from smgjax.models.scorer import FormulaScorer, Scorer, TracedScorer
from smgjax.ranking import blocked, full
from smgjax.ranking.full import Blocks, Catalogue, Model
from smgjax.ranking.measures import measure
from tests.metrics.oracle import random_trees
from tests.ranking.oracle import assert_ranks, best, random_world

USERS, ITEMS, DIMENSIONS, K = 13, 150, 5, 7
PEAK = Operator("peak", (Kind.VECTOR,) * 2, Kind.SCALAR, lambda a, b: jnp.max(a * b, axis=-1))
SMALL = Language((op.U, op.V, op.DOT, op.L1_DISTANCE, op.L2_DISTANCE, op.NEGATE, PEAK), 2)
UNEVEN = Blocks(5, 5000)
DOT = parse("dot(u, v)")


@pytest.fixture
def world():
    return random_world(USERS, ITEMS, DIMENSIONS)


@pytest.fixture
def scorer(native):
    return FormulaScorer(WIDE, native)


@dataclasses.dataclass(frozen=True)
class OwnScorer(Scorer):
    def score(self, program, params, u, v, features):
        return jnp.max(u * v, axis=-1) + features[..., 0]


def by_products(scorer, tree):
    return full._factored_form(scorer, tree) is not None


def with_scores(world, scores):
    """A world in which the dot product gives the first items those scores, and the rest less."""
    items = np.zeros_like(world.items)
    items[:, 0] = -1e6
    items[: len(scores), 0] = scores
    return world._replace(users=np.ones_like(world.users), items=items)


def test_random_formulas_agree_with_brute_force_and_with_blocked_ranking(
    world, scorer, monkeypatch
):
    trees = random_trees(100, seed=1)
    assert sum(by_products(scorer, tree) for tree in trees) >= 30
    tops = [world.rank(scorer, tree, K) for tree in trees]

    monkeypatch.setattr(full, "_factored_form", lambda *_: None)
    identical = 0
    for tree, top in zip(trees, tops, strict=True):
        truth = *world.scores(tree), world.seen, to_text(tree)
        both = top, world.rank(scorer, tree, K)
        identical += sum(assert_ranks(each.items, each.scores, *truth) for each in both) == 2
    assert identical >= 85


@pytest.mark.parametrize(
    "text", ["-l2_distance(u, v)", "-l2_distance(u, v) ** 2", "cos(sub(u, v), ones)"]
)
@pytest.mark.parametrize("offset", [30, 1e3, 1e4])
def test_long_vectors_that_lie_close_together(world, scorer, text, offset):
    users, items = (np.float32(offset) + each for each in (world.users, world.items))
    world, tree = world._replace(users=users, items=items), parse(text)
    assert by_products(scorer, tree)
    top = world.rank(scorer, tree, K)
    np.testing.assert_array_equal(top.items, best(world.scores(tree)[0], world.seen, K))


@pytest.mark.parametrize(
    "text",
    [
        "-l2_distance(u, v)",
        "1 / l2_distance(u, v)",
        "l2_distance(u, v) ** -2",
        "-1 / dot(sub(u, v), sub(v, u))",
        "cos(sub(v, u), ones)",
        "dot(unit(sub(v, u)), ones)",
    ],
)
def test_one_item_that_nearly_equals_the_user_ranks_first(world, scorer, text):
    world.items[:USERS] = world.users + np.float32(1e-4)
    top = world.rank(scorer, parse(text), K)
    assert by_products(scorer, parse(text))
    unseen = ~world.seen.diagonal()
    np.testing.assert_array_equal(top.items[unseen, 0], np.flatnonzero(unseen))


def test_a_factored_form_that_overflows_is_not_believed(world, scorer):
    tree = parse("-dot(scale(hadamard(u, v), 1e20), scale(hadamard(u, v), 1e20))")
    world = world._replace(users=world.users / 100, items=world.items / 100)
    top = world.rank(scorer, tree, K)
    assert by_products(scorer, tree) and top.finite
    np.testing.assert_array_equal(top.items, best(world.scores(tree)[0], world.seen, K))


@pytest.mark.parametrize("in_doubt", [0, 1])
def test_only_the_users_in_doubt_are_scored_again(world, scorer, in_doubt, monkeypatch):
    counts, direct, tree = [], full._direct, parse("-l2_distance(u, v)")
    monkeypatch.setattr(full, "_direct", lambda *args: counts.append(args[-1]) or direct(*args))
    world.users[:in_doubt] += 1e4
    world.items[: 50 * in_doubt] += 1e4
    top = world.rank(scorer, tree, K)
    np.testing.assert_array_equal(top.items, best(world.scores(tree)[0], world.seen, K))
    assert counts == [1] * in_doubt


@pytest.mark.parametrize(
    "text",
    [
        "learned(2) * dot(u, hadamard(weights, v)) / l2_norm(v) ** 0.5 - 0.3 * popularity",
        "cos(u, v) - l1_norm(add(project(u, v), sub(hadamard(u, v), ones)))",
        "1 / l2_distance(u, v)",
        "l2_norm(v)",
        "-peak(u, v)",
    ],
)
def test_a_traced_formula_ranks_as_brute_force_does(world, text):
    tree = parse(text, [PEAK])
    scorer = TracedScorer(shape_of(tree))
    assert by_products(scorer, tree) == ("peak" not in text)
    top = world.rank(scorer, tree, K, UNEVEN)
    scores = world.scores(tree, extra={"peak": lambda a, b: (a * b).max(axis=-1)})[0]
    np.testing.assert_array_equal(top.items, best(scores, world.seen, K))


def test_an_l1_norm_of_both_vectors_needs_no_vector_for_a_pair():
    texts = ["-l1_distance(u, v)", "l1_norm(add(project(u, v), hadamard(u, v)))"]
    assert all(by_products(FormulaScorer(WIDE), parse(text)) for text in texts)


@pytest.mark.parametrize("levels", [3, 10_000], ids=["tied", "distinct"])
def test_the_top_of_many_items_is_found_among_their_best_runs(levels):
    scores = np.random.default_rng(0).integers(levels, size=(9, 1003)).astype(np.float32)
    values, items = jax.jit(blocked._largest, static_argnums=1)(scores, K)
    np.testing.assert_array_equal(items, np.argsort(-scores, kind="stable")[:, :K])
    np.testing.assert_array_equal(values, -np.sort(-scores)[:, :K])


def test_a_new_formula_compiles_nothing(world, scorer, caplog):
    close = world._replace(users=world.users + 1e4, items=world.items + 1e4)
    close.rank(scorer, parse("-l2_distance(u, v)"), K)  # By products, and then directly.
    with jax.log_compiles():
        for tree in [*random_trees(20, seed=2), parse("3"), parse("-l1_distance(u, v)")]:
            world.rank(scorer, tree, K)
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(1)
        assert "Compiling" in caplog.text


@pytest.mark.parametrize("text", ["1", "l2_norm(u)", "dot(sub(v, v), u)", "l1_norm(v - v + u)"])
def test_ties_do_not_favour_low_or_high_ids(world, scorer, text):
    top = world.rank(scorer, parse(text), K)
    order = world.catalogue().order
    np.testing.assert_array_equal(top.items, best(np.zeros(world.seen.shape), world.seen, K, order))
    for held_out in (np.arange(ITEMS) < K, np.arange(ITEMS) >= ITEMS - K):
        recall = measure(top.items[:1], csr_array(held_out[None]), K)[f"recall@{K}"]
        assert recall[0] <= 2 / K  # Chance gives a third of a hit, and order by id gives all 7.


def test_the_order_of_ties_is_unrelated_to_the_ids():
    order = full.to_catalogue(csr_array((1, 10_000)), np.zeros((10_000, 1), np.float32)).order
    assert abs(np.corrcoef(order, np.arange(10_000))[0, 1]) < 0.04


def test_a_seen_item_ranks_below_any_score(world, scorer):
    world = with_scores(world, [-2000, -3000, -4000])
    world.seen[1] = np.roll(np.sort(world.seen[1]), 1)  # The first item, and the last ones.
    top = world.rank(scorer, DOT, K)
    assert top.items[0, :3].tolist() == [0, 1, 2]
    assert top.items[1, :2].tolist() == [1, 2] and top.scores[1, :2].tolist() == [-3000, -4000]


def test_large_scores_keep_distinct_ranks(world, scorer):
    top = with_scores(world, [18, 20, 30]).rank(scorer, DOT, K)
    assert top.items[0, :3].tolist() == [2, 1, 0] and top.scores[0, :3].tolist() == [30, 20, 18]


@pytest.mark.parametrize("text", ["dot(u, v)", "-l2_distance(u, v)", "l1_distance(u, v)"])
def test_a_nan_is_reported_and_never_wins(world, scorer, text):
    assert world.rank(scorer, parse(text), K).finite
    scores = world.scores(parse(text))[0]
    world.items[5] = np.nan
    top = world.rank(scorer, parse(text), K)
    assert not top.finite
    np.testing.assert_array_equal(top.items, best(scores, world.seen | (np.arange(ITEMS) == 5), K))


def test_an_infinite_score_is_reported(world, scorer):
    assert not world.rank(scorer, parse("1e30 * l2_distance(u, v) * 1e30"), K).finite


def test_users_in_any_order_and_more_than_once(world, scorer):
    users = np.random.default_rng(0).integers(USERS, size=USERS)
    tree = parse("-l2_distance(u, v)")
    top = world.rank(scorer, tree, K, users=users)
    np.testing.assert_array_equal(top.items, best(world.scores(tree)[0], world.seen, K)[users])


def test_k_above_the_number_of_items_in_the_smallest_blocks(native):
    world = random_world(3, 5, 2)
    world.seen[:] = [[1, 0, 1, 0, 1], [0] * 5, [1] * 5]
    for tree in map(parse, ["dot(u, v)", "-l2_distance(u, v)", "-l1_distance(u, v)"]):
        top = world.rank(FormulaScorer(SMALL, native), tree, 10, Blocks(1, 1))
        assert (top.items >= 0).sum(axis=1).tolist() == [2, 5, 0] and top.finite
        np.testing.assert_array_equal(top.items, best(world.scores(tree)[0], world.seen, 5))


def test_uneven_blocks_give_the_same_top(world, native):
    for tree in map(parse, ["dot(u, v)", "-l2_distance(u, v)", "-l1_distance(u, v)"]):
        top = world.rank(FormulaScorer(SMALL, native), tree, K, UNEVEN)
        np.testing.assert_array_equal(top.items, best(world.scores(tree)[0], world.seen, K))


@pytest.mark.parametrize("blocks", [Blocks(), Blocks(1, 1), Blocks(7, 700)], ids=str)
def test_a_scorer_of_the_users_own(world, blocks):
    scores = (world.users[:, None] * world.items).max(axis=-1) + world.features[:, 0]
    top = world.rank(OwnScorer(), None, K, blocks)
    np.testing.assert_array_equal(top.items, best(scores, world.seen, K))


def test_an_operator_of_the_users_own(world):
    top = world.rank(FormulaScorer(SMALL), parse("-peak(u, v)", [PEAK]), K, UNEVEN)
    scores = -(world.users[:, None] * world.items).max(axis=-1)
    np.testing.assert_array_equal(top.items, best(scores, world.seen, K))


@pytest.mark.slow
def test_a_large_ranking_stays_under_two_gigabytes(scorer):
    """Counts the buffers of the compiled programs, which are the same for every formula."""
    users, items, tree = 1024, 100_000, parse("l1_norm(add(u, v))")

    def floats(*shape):
        return jax.ShapeDtypeStruct(shape, jnp.float32)

    def ints(*shape):
        return jax.ShapeDtypeStruct(shape, jnp.int32)

    model = Model(floats(users, 64), floats(items, 64), initial_params(64))
    catalogue = Catalogue(ints(items), floats(items, 1), ints(users + 1), ints(100 * users))
    given = scorer, 20, Blocks(), scorer.encode(tree), model, catalogue, ints(users), ints()
    form = full._factored_form(scorer, parse("-l2_distance(u, v)"))
    for lowered in full._direct.lower(*given), full._shortlisted.lower(*given, form):
        sizes = lowered.compile().memory_analysis()
        total = sizes.temp_size_in_bytes + sizes.argument_size_in_bytes + sizes.output_size_in_bytes
        assert 4 * 64 * items < total < 2**30  # The other gigabyte is left for Python and JAX.


def test_no_users_give_an_empty_ranking(world, scorer):
    top = world.rank(scorer, DOT, K, users=np.arange(0))
    assert top.items.shape == top.scores.shape == (0, K) and top.finite


def test_mistakes_are_refused(world):
    with pytest.raises(SmgjaxError, match="at least 1"):
        world.rank(OwnScorer(), None, 0)
    for user in (-1, USERS):
        with pytest.raises(SmgjaxError, match=f"no user number {user}"):
            world.rank(OwnScorer(), None, K, users=np.array([0, user]))
    with pytest.raises(SmgjaxError, match="149 items, but the data has 150"):
        world._replace(items=world.items[1:]).rank(OwnScorer(), None, K)
