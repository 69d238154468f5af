"""The signals for queries, against their definitions in dense NumPy."""

import numpy as np
import pytest

from smgjax.blending.scoring import Fits
from smgjax.metrics.parsing import parse
from smgjax.signals.registry import SIGNALS
from tests.retrieval import library
from tests.retrieval import shelf as oracle
from tests.retrieval.test_reading import opened
from tests.signals.conftest import either_route  # noqa: F401

pytestmark = pytest.mark.usefixtures("either_route")


@pytest.fixture(scope="module")
def scores(collection):
    dataset = opened(**collection)
    fits = Fits(dataset.development(), SIGNALS)
    return lambda leaf: fits.fitted(parse(leaf)).scores(fits.histories).everywhere


@pytest.fixture(scope="module")
def bm25(collection):
    return oracle.bm25(collection["data"])


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def softmax_of_100(scores, temperature):
    weights = np.exp(scores / temperature) * (scores >= np.sort(scores)[:, [-100]])
    return weights / weights.sum(axis=1, keepdims=True)


def power(degrees, exponent):
    return np.where(degrees > 0, degrees.clip(1) ** exponent, 0)


def test_dense_is_the_named_models_cosine_and_lexical_is_bm25(collection, scores, bm25):
    for leaf, model in ("dense", "first"), ("dense(name=second)", "second"):
        u, v = map(unit, library.vectors(collection["data"], model))
        np.testing.assert_allclose(scores(leaf), u @ v.T, atol=1e-5)
    np.testing.assert_allclose(scores("lexical"), bm25, atol=1e-4)


def test_similar_queries_weigh_the_training_judgements_alone(collection, scores):
    u, r = unit(library.vectors(collection["data"], "first")[0]), library.judged("train")[:150]
    expected = softmax_of_100(u @ u[:150].T, 0.2) @ (r / 2 * power(r.sum(axis=0), -0.25))
    found = scores("similar_queries(temperature=0.2, b=0.5, beta=0.25)")
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_co_relevance_and_feedback_start_from_the_first_stage(collection, scores, bm25):
    (u, v), r = map(unit, library.vectors(collection["data"], "first")), library.judged("train")
    first = softmax_of_100(u @ v.T + 0.2 * bm25 / bm25.max(axis=1, keepdims=True), 0.15)
    degrees = r.sum(axis=0)
    normalised = r / 2 * power(degrees, -0.5)
    step = first * power(degrees, -0.25) @ normalised.T @ normalised * power(degrees, 0.25)
    found = scores("co_relevance(temperature=0.15, lexical=0.2, beta=0.25)")
    np.testing.assert_allclose(found, step, atol=1e-5)
    found = scores("feedback(temperature=0.15, lexical=0.2)")
    np.testing.assert_allclose(found, unit(first @ v) @ v.T, atol=1e-4)


def test_a_run_keeps_its_order_above_what_it_left_out(collection, scores):
    run, found = oracle.read_run(collection["trec_run"])["q7"], scores("run")[7]
    best = [f"d{each}" for each in np.argsort(-found)[:8]]
    assert best == sorted(run, key=run.get, reverse=True)
    assert np.sort(found)[[0, -9, -8, -1]] == pytest.approx([0, 0, 0.01, 1.01])
