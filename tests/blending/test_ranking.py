"""Shortlists and a blend's top K, against plain Python."""

import dataclasses
import math
import statistics
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from smgjax import Signal
from smgjax.blending.model import Blend
from smgjax.blending.scoring import Fits, Scoring
from smgjax.blending.shortlists import Popular
from smgjax.datasets.holdout import Holdout
from smgjax.metrics.numerics import standardised
from smgjax.metrics.parsing import parse
from smgjax.signals.histories import Histories
from smgjax.signals.registry import SIGNALS
from tests.models.oracle import sparse
from tests.signals.world import random_rows, to_holdout, without_times

pytestmark = pytest.mark.usefixtures("either_route")

LENGTH = 200


def shortlist(signals, hidden, order, known, count):
    """One user's items in the order in which they are named, and how many the formula ranks."""
    place = {item: at for at, item in enumerate(order)}
    free = [item for item in order if not hidden[item]]
    lists = [sorted((i for i in free if x[i]), key=lambda i, x=x: -x[i]) for x in signals]
    turns = (sorted((x[n] for x in lists if n < len(x)), key=place.get) for n in range(len(free)))
    named = [item for turn in turns for item in turn]
    ranked = {*named, *(item for item in free if place[item] < known)}
    return list(dict.fromkeys([*named, *free]))[:count], min(LENGTH, len(ranked))


def z(values):
    spread = statistics.pstdev(values)
    return [(x - mean) / spread if spread else 0 for mean in [np.mean(values)] for x in values]


def linear(name, weights):
    return Signal(name, lambda data: {"w": weights}, lambda arrays, rows: rows @ arrays["w"])


def world(items, users=21):
    """User 0 is cold, user 1 has all that anyone has, and a tenth of the items have no user."""
    rng = np.random.default_rng(0)
    train = rng.random((users, items)) < rng.uniform(0, 8 / items, (users, 1))
    train[0], train[1], train[2, : items // 2], train[:, 5::10] = False, True, True, False
    weights = [
        rng.integers(-9, 99, (items, items)) * (rng.random((items, items)) < share)
        for share in (0.02, 0.2)
    ]
    return np.float64(train), weights


@pytest.mark.parametrize(
    ("items", "count"), [(1, 200), (37, 200), (331, 200), (331, 250), (331, 999)]
)
def test_signals_take_turns_and_the_popular_fill_the_room(items, count):
    train, weights = world(items)
    scores, hidden = [np.float32(train @ each) for each in weights], sparse(train)
    popular = Popular.of(Holdout(hidden, hidden))
    assert sorted(popular.order) == list(range(items)) and popular.known == train.any(0).sum()
    assert (np.diff(train.sum(axis=0)[popular.order]) <= 0).all()
    lists = [popular.named(each, hidden, count) for each in scores]
    found = popular.shortlist(lists, hidden, count)
    np.testing.assert_equal(popular.shortlist(lists[::-1], hidden, count), found)
    for user, own in enumerate(zip(*scores, strict=True)):
        expected, listed = shortlist(own, train[user], popular.order, popular.known, count)
        assert found.items[user].tolist() == expected + [-1] * (min(count, items) - len(expected))
        assert np.flatnonzero(found.listed[user]).tolist() == list(range(listed))


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize(("items", "k"), [(37, 5), (37, 50), (331, 20), (331, 250), (331, 999)])
def test_the_top_k_is_the_formula_on_the_shortlist(items, k, repeats):
    train, weights = world(items)
    data = dataclasses.replace(without_times(train), repeats=repeats)
    own = list(map(linear, "ab", weights))
    tree = parse("z(a) + 0.3 * history * asinh(z(b)) - 0.01 * b", own)
    blend = Fits(data, SIGNALS).blend(tree)
    found, popular = blend.top(blend.histories, data.excluded, k), blend.popular
    assert found.finite and found.items.shape == (len(train), min(k, items))
    for row, got, scores in zip(train, found.items.tolist(), found.scores, strict=True):
        a, b = (row @ each for each in weights)
        named, n = shortlist([a, b], row * (not repeats), popular.order, popular.known, items)
        terms = zip(named, z(a[named[:n]]), z(b[named[:n]]), strict=False) if n else ()
        length = math.log1p(row.sum())
        value = {i: x + 0.3 * length * math.asinh(y) - 0.01 * b[i] for i, x, y in terms}
        best = sorted(value.values(), reverse=True)[:k]
        assert len(set(got[:n])) == len(best)
        assert [value[item] for item in got[:n]] == pytest.approx(best, abs=1e-4)
        assert scores[: len(best)] == pytest.approx(best, abs=1e-4)
        assert got[n:] == (named + [-1] * items)[n : len(got)]
        assert np.isfinite(scores).all() and (np.diff(scores) <= 0).all()


def test_nobody_gets_an_empty_ranking_of_the_usual_width():
    blend = Fits(data := without_times(np.eye(3)), SIGNALS).blend(parse("z(graph)"))
    assert blend.top(blend.histories[:0], data.train[:0], 5).items.shape == (0, 3)


def top(formula, data, k, *own):
    blend = Fits(data, SIGNALS).blend(parse(formula, own))
    return blend.top(blend.histories, data.excluded, k)


@pytest.mark.parametrize("constant", [0, 0.1, -3e30])
def test_a_constant_signal_leaves_the_order_to_the_other_terms(constant):
    data = without_times(np.tri(9, 12))
    flat = Signal("flat", lambda data: {}, lambda arrays, rows: np.full(rows.shape, constant))
    found = top("z(popularity) + 5 * asinh(z(flat))", data, 3, flat)
    assert found.finite and np.isfinite(found.scores).all()
    np.testing.assert_array_equal(found.items[:6], np.arange(1, 7)[:, None] + np.arange(3))


def test_a_shortlist_of_one_item_has_a_finite_score():
    found = top("z(graph) + asinh(z(popularity))", without_times([[1, 1, 0], [0, 1, 1]]), 2)
    assert found.finite and found.items.tolist() == [[2, -1], [0, -1]] and not found.scores.any()


def test_trend_decides_for_a_user_with_no_history():
    data = to_holdout([(0, 0, 0), (1, 0, 0), (0, 1, 9), (1, 2, 8)], (3, 3))
    found = top("z(graph) + z(wals(cos(u, v))) + 0.01 * z(trend(half_life=1))", data, 3)
    assert found.finite and found.items[2].tolist() == [1, 2, 0]


def test_a_signals_nan_counts_as_nothing_known_and_a_formulas_nan_is_reported():
    data = without_times([[1, 1, 1, 1, 1], [0, 0, 0, 0, 1]])
    odd = Signal("odd", lambda data: {}, lambda arrays, rows: np.array([[np.nan, -1, 3, 2, 0]]))
    found = top("z(odd)", data, 4, odd)
    assert found.finite and found.items[1].tolist() == [2, 3, 0, 1]
    assert not top("odd * 1e30 * 1e30", data, 4, odd).finite


def test_two_blocks_are_scored_at_the_same_time():
    barrier = threading.Barrier(2, timeout=20)
    meeting = Signal("meeting", lambda data: {}, lambda arrays, rows: [barrier.wait()])
    fits = Fits(without_times([[1]]), SIGNALS)
    blocks = [fits.fitted(meeting()).scores(fits.histories) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(lambda block: block.everywhere.item(), blocks)) == {0, 1}


FORMULA = "z(ease(l2=5)) + 0.5 * z(ease(l2=5, recent=2)) + z(wals(cos(u, v))) * asinh(z(near))"


def test_a_saved_blend_and_a_block_of_any_size_rank_alike():
    data, tree = to_holdout(random_rows((70, 19)), (70, 19)), parse(FORMULA)
    blend = Fits(data, SIGNALS).blend(tree)
    whole = blend.top(blend.histories, data.train, 5)
    saved = Blend.from_arrays(tree, blend.to_arrays(), SIGNALS)
    np.testing.assert_equal(saved.top(saved.histories, data.train, 5), whole)
    for users in (np.array([7]), np.array([9, 1, 9])):
        few = blend.top(blend.histories[users], data.train[users], 5)
        np.testing.assert_array_equal(few.items, whole.items[users])
        np.testing.assert_allclose(few.scores, whole.scores[users], atol=1e-4)


def test_a_stranger_with_a_users_items_is_ranked_for_as_that_user():
    train, _ = world(37)
    blend = Fits(without_times(train), SIGNALS).blend(parse("z(graph) + history * z(spectral)"))
    strangers = Histories.of_baskets([np.flatnonzero(row)[::-1].tolist() for row in train], 37)
    found = (blend.top(each, sparse(train), 5) for each in (strangers, blend.histories))
    np.testing.assert_equal(*found)


def test_the_search_ranks_as_the_served_blend_does():
    data, tree = to_holdout(random_rows((70, 19)), (70, 19)), parse(FORMULA)
    wanted = (np.random.default_rng(0).random((70, 19)) < 0.2) > data.train.toarray()
    scoring = Scoring(Fits(data, SIGNALS), sparse(wanted), 5)
    blend = scoring.fits.blend(tree)
    table = scoring.table(list(blend.fitted))
    assert len(table.rows) > 50
    np.testing.assert_array_equal(table.ranking(tree), scoring.top(blend).items[table.rows])


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-30, 0), (1e30, 0), (1, 100)])
def test_standardising_reads_only_the_listed_entries_at_any_scale(scale, shift):
    rng = np.random.default_rng(0)
    x, listed = rng.normal(size=(6, 13)), np.arange(13) < np.array([[13], [7], [2], [1], [0], [9]])
    x[5] = 0.7
    found = standardised(np.float32(np.where(listed, scale * x + shift, np.nan)), listed)
    for row, own, got in zip(x, listed, found, strict=True):
        expected = z(row[own].tolist()) if own.any() else []
        assert got.tolist() == pytest.approx(expected + [0] * (13 - len(expected)), abs=1e-4)
