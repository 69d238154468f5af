"""Each built-in signal against its definition."""

import numpy as np
import pytest

from smgjax.errors import SmgjaxError
from smgjax.signals.histories import Histories
from smgjax.signals.registry import GIVEN, SIGNALS
from smgjax.signals.storing import packed, unpacked
from tests.signals import oracle
from tests.signals.world import (
    assert_close,
    fitted,
    item_weights,
    known_scores,
    random_rows,
    to_holdout,
    without_times,
)

pytestmark = pytest.mark.usefixtures("either_route")

TALL, WIDE = (70, 19), (13, 37)
"""EASE inverts by items on the first, and by users on the second."""
OF_ANY_LOG = [x for x in SIGNALS if x not in GIVEN and SIGNALS[x].history != "query"]
"""tests/given and tests/retrieval have the others."""

BASKETS = [[5, 0, 7], [], [2], [3, 4, 3, 2, 9], list(range(19))]


@pytest.fixture(params=[TALL, WIDE], ids=["tall", "wide"])
def log(request):
    rows = random_rows(request.param)
    return rows, oracle.pairs(rows, request.param), to_holdout(rows, request.param)


def strangers(width, **recency):
    rows = [(user, item, at) for user, own in enumerate(BASKETS) for at, item in enumerate(own)]
    weights = oracle.history(rows, (len(BASKETS), width), **recency)
    return Histories.of_baskets(BASKETS, width), weights


def assert_linear(name, log, expected, tolerance=1e-5, **settings):
    """For known users and for strangers, with and without the weights of recency."""
    rows, r, data = log
    for recency in ({}, {"recent": 2}, {"recent": 3, "half_life": 4}):
        signal = fitted(name, data, **settings, **recency)
        known = oracle.history(rows, r.shape, **recency)
        assert_close(known_scores(signal, data), known @ expected, tolerance)
        assert not known_scores(signal, data)[1].any()
        histories, weights = strangers(r.shape[1], recent=recency.get("recent", 0))
        assert_close(signal.scores(histories).everywhere, weights @ expected, tolerance)


def assert_top_entries(found, whole, top):
    """Either of two entries that are equal but for rounding may be kept."""
    assert_close(found, np.where(found != 0, whole, 0))
    assert_close(np.sort(found)[:, -top:], np.sort(whole)[:, -top:])
    np.testing.assert_array_equal((found != 0).sum(1), (whole != 0).sum(1).clip(max=top))


@pytest.mark.parametrize(("steps", "beta"), [(1, 0), (2, 0.35), (3, -0.5), (8, 1.5)])
def test_graph(log, steps, beta):
    assert_linear("graph", log, oracle.graph(log[1], steps, beta), steps=steps, beta=beta)


@pytest.mark.parametrize(("rank", "beta"), [(1, 0), (5, 0.3), (256, 0.2)])
def test_spectral(log, rank, beta):
    assert_linear("spectral", log, oracle.spectral(log[1], rank, beta), 1e-4, rank=rank, beta=beta)


def test_spectral_finds_the_top_of_a_spectrum_far_wider_than_its_basis():
    rng = np.random.default_rng(0)
    alike = np.arange(300)[:, None] % 4 == np.arange(131) % 4
    r = np.float64(rng.random(alike.shape) < np.where(alike, 0.5, 0.02))
    found = item_weights(fitted("spectral", without_times(r), rank=4, beta=0.2), 131)
    assert_close(found, oracle.spectral(r, 4, 0.2), 1e-4)


@pytest.mark.parametrize(("a", "b", "c"), [(0.5, 0, 0.5), (0.7, 0.7, 0.3), (-0.5, 1.5, 0)])
def test_neighbours(log, a, b, c, monkeypatch):
    monkeypatch.setattr("smgjax.signals.neighbours._PAIRS_AT_ONCE", 23)
    whole = oracle.neighbours(log[1], a, b, c)
    assert_linear("neighbours", log, whole, a=a, b=b, c=c, top=1000)
    for top in (1, 5):
        found = item_weights(fitted("neighbours", log[2], a=a, b=b, c=c, top=top), len(whole))
        assert_top_entries(found, whole, top)


@pytest.mark.parametrize("name", ["near", "follows"])
@pytest.mark.parametrize(
    "settings",
    [
        {"a": 0, "c": 0, "window": 1, "gap": 0},
        {"a": 0.5, "c": 0.2, "window": 3, "gap": 2},
        {"a": 1, "c": -0.3, "window": 60, "gap": 0.5},
    ],
)
def test_neighbours_in_time(log, name, settings, monkeypatch):
    monkeypatch.setattr("smgjax.signals.neighbours.BLOCK_FLOATS", 250)
    whole = oracle.in_time(log[0], log[1].shape, **settings, both_ways=name == "near")
    assert_linear(name, log, whole, **settings)
    assert_top_entries(item_weights(fitted(name, log[2], top=2, **settings), len(whole)), whole, 2)


EASES = [{"l2": 3, "b": 0, "p": 0}, {"l2": 20, "b": 0.3, "p": 0.5}, {"l2": 0.5, "b": 1, "p": 0}]


@pytest.mark.parametrize("settings", EASES)
def test_exact_ease(log, settings):
    assert_linear("ease", log, oracle.ease(log[1], **settings), top=0, **settings)


@pytest.mark.parametrize("shape", [(400, 300), (300, 900)], ids=["by_items", "by_users"])
def test_exact_ease_on_more_pivots_than_are_swept_at_once(shape):
    r = np.float64(np.random.default_rng(0).random(shape) < 0.05)
    inverse = np.linalg.inv(r.T @ r + 5 * np.eye(shape[1]))
    signal = fitted("ease", data := without_times(r), l2=5, b=0, p=0, top=0)
    assert_close(known_scores(signal, data), r - r @ inverse / inverse.diagonal(), 1e-4)


def test_exact_ease_under_the_least_ridge(log):
    settings = {"l2": 0.001, "b": 0.3, "p": 0}
    assert_linear("ease", log, oracle.ease(log[1], **settings), 1e-3, top=0, **settings)


@pytest.mark.parametrize("settings", EASES)
@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_sparse_ease_is_exact_where_every_item_is_a_neighbour(shape, settings):
    rows = random_rows(shape)
    rows += [[0, item, 0] for item in {row[1] for row in rows}]
    log = rows, (r := oracle.pairs(rows, shape)), to_holdout(rows, shape)
    assert_linear("ease", log, oracle.ease(r, **settings), top=50, **settings)


def test_sparse_ease_keeps_so_many_weights_for_each_item(log):
    found = item_weights(fitted("ease", log[2], l2=20, top=10), log[1].shape[1])
    exact = oracle.ease(log[1], 20, 0.3, 0.5)
    assert (found != 0).sum(axis=0).max() == 10 and not found.diagonal().any()
    assert np.corrcoef(found.ravel(), exact.ravel())[0, 1] > 0.9


@pytest.mark.parametrize("nu", [0, 0.5, 1])
def test_wals_reaches_the_optimum_of_its_loss(nu):
    """With as many factors as items the problem is convex in the scores, so the start is moot."""
    r, settings = oracle.pairs(random_rows(TALL), TALL), {"l2": 2, "alpha": 5, "nu": nu}
    signal = fitted("wals", data := without_times(r), factors=19, sweeps=128, **settings)
    assert_close(known_scores(signal, data), oracle.wals(r, 200, **settings), 2e-3)


@pytest.mark.parametrize(
    ("factors", "settings"),
    [
        (1, {"l2": 1, "alpha": 1, "nu": 0}),
        (5, {"l2": 0.1, "alpha": 100, "nu": 0.5}),
        (19, {"l2": 2, "alpha": 5, "nu": 1}),
    ],
)
def test_wals_solves_for_any_weighted_history(factors, settings):
    rows, recency = random_rows(TALL), {"recent": 2, "half_life": 5}
    signal = fitted("wals", data := to_holdout(rows, TALL), factors=factors, **settings, **recency)
    items, known = np.float64(signal.arrays["items"]), oracle.pairs(rows, TALL).any(axis=0)
    assert not items[~known].any() and items[known].any(axis=1).all()
    own = Histories.of(data), oracle.history(rows, TALL, **recency)
    histories, weights = strangers(TALL[1], recent=2)
    for each, rows in (own, (histories[:2], weights[:2])):
        users = oracle.least_squares(items[known], rows[:, known], **settings)
        assert_close(signal.scores(each).everywhere, users @ items.T, 1e-3)


@pytest.mark.parametrize("name", ["graph", "spectral", "neighbours", "near", "ease", "wals"])
def test_an_item_with_no_pair_adds_nothing_to_a_strangers_history(name):
    signal = fitted(name, to_holdout(random_rows(TALL), TALL))
    found = signal.scores(Histories.of_baskets([[3, 4], [2, 3, 4, 18]], TALL[1])).everywhere
    assert_close(found[1], found[0])


@pytest.mark.parametrize("half_life", [0, 0.5, 7])
@pytest.mark.parametrize("unit", [1, 86_400])
def test_trend_counts_rows_by_their_age_in_days(log, half_life, unit):
    rows, r, _ = log
    expected, now = np.zeros(r.shape), max(row[2] for row in rows)
    for _, item, time in rows:
        expected[:, item] += oracle.halved(now - time, half_life)
    data = to_holdout([(u, i, 1.7e9 + unit * t) for u, i, t in rows], r.shape, dated=unit > 1)
    assert_close(known_scores(fitted("trend", data, half_life=half_life), data), expected)


@pytest.mark.parametrize("recency", [{}, {"half_life": 3}, {"recent": 1, "half_life": 20}])
def test_own_counts_a_users_rows(log, recency):
    rows, r, _ = log
    signal = fitted("own", data := to_holdout(rows, r.shape, repeats=True), **recency)
    assert_close(known_scores(signal, data), oracle.history(rows, r.shape, **recency, counts=True))
    histories, weights = strangers(r.shape[1], recent=recency.get("recent", 0), counts=True)
    assert_close(signal.scores(histories).everywhere, weights)


def test_popularity_is_the_logarithm_of_an_items_users(log):
    logarithms = np.tile(np.log1p(log[1].sum(axis=0)), (len(log[1]), 1))
    assert_close(known_scores(fitted("popularity", log[2]), log[2]), logarithms / logarithms.max())


@pytest.mark.parametrize("name", OF_ANY_LOG)
def test_a_catalogue_of_one_item(name):
    data = to_holdout([(0, 0, 0), (0, 0, 1), (2, 0, 2)], (3, 1), repeats=True)
    found = known_scores(fitted(name, data), data)
    assert found.shape == (3, 1) and np.isfinite(found).all()
    assert not found.any() or name not in ("neighbours", "near", "follows", "ease")


@pytest.mark.parametrize("name", OF_ANY_LOG)
def test_users_and_items_with_no_pair_change_no_score(name):
    rows = random_rows(TALL)
    spread = [(2 * user, 3 * item, time) for user, item, time in rows]
    data = to_holdout(rows, TALL, repeats=True), to_holdout(spread, (140, 57), repeats=True)
    plain, padded = (known_scores(fitted(name, each), each) for each in data)
    assert_close(padded[::2, ::3], plain, 1e-4)
    assert not padded[:, 1::3].any()


@pytest.mark.parametrize("name", OF_ANY_LOG)
def test_stored_arrays_give_the_same_scores(log, name):
    data = to_holdout(log[0], log[1].shape, repeats=True)
    signal = fitted(name, data)
    restored = type(signal)(signal.leaf, unpacked(packed(signal.arrays, "1."), "1."))
    np.testing.assert_array_equal(known_scores(restored, data), known_scores(signal, data))


@pytest.mark.parametrize(
    ("name", "reason"),
    [*[(x, "no times") for x in ("trend", "near", "follows")], ("own", "repeats")],
)
def test_a_signal_that_the_data_cannot_give_says_why(name, reason):
    one_moment = to_holdout([(0, 0, 5), (1, 1, 5)], (2, 2))
    for data in (without_times(np.eye(2)), one_moment):
        with pytest.raises(SmgjaxError, match=f"{name} cannot be fitted: .*{reason}"):
            fitted(name, data)
