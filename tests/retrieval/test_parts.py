"""Texts, vectors, candidate lists and the exclusion of seen items, each without the others."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

from smgjax.datasets.config import DataConfig
from smgjax.datasets.load import load
from smgjax.datasets.parts import Candidates, Vectors
from smgjax.datasets.retrieval.texts import Texts
from smgjax.metrics import language
from smgjax.metrics.parsing import parse
from smgjax.signals.registry import REFERENCES
from smgjax.training.config import ComputeConfig, TrainingConfig
from smgjax.training.jobs import Job, fit_all
from smgjax.training.judging import top_items
from smgjax.training.population import make_fit
from smgjax.training.setup import set_up
from tests.models.oracle import communities
from tests.signals.fitting import judged

K = 5


def log_with_vectors(**parts):
    """Four dimensions tell the community, and four are louder noise."""
    rng = np.random.default_rng(0)

    def side(count):
        own = np.eye(4)[np.arange(count) % 4]
        return np.hstack([own, rng.standard_normal((count, 4))]).astype(np.float32)

    return dataclasses.replace(communities(), vectors=Vectors(side(60), side(48)), **parts)


def trained(holdout, text, epochs):
    tree = parse(text)
    config = TrainingConfig(encoder="frozen", dimensions=8, k=K, recipe="fast", rate=0.1)
    setup = set_up(holdout, config, ComputeConfig(), language.WIDE)
    job = Job(setup.candidate(tree), 0, epochs, keep=frozenset({"model"}))
    (outcome,) = fit_all(make_fit(setup, holdout, 1), [job])
    return outcome, top_items(setup, holdout, tree, outcome.model, K).items


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("pool", [0, 20])
def test_a_log_with_vectors_ranks_its_candidates_that_are_not_excluded(repeats, pool):
    holdout = log_with_vectors(repeats=repeats, candidates=Candidates(pool) if pool else None)
    users, items = holdout.vectors.arrays
    scores, cosines = users @ items.T, users @ items.T / np.linalg.norm(items, axis=1)
    if pool:
        scores[cosines < np.sort(cosines)[:, [-pool]]] = -np.inf
    if not repeats:
        scores[holdout.train.nonzero()] = -np.inf
    _, top = trained(holdout, "dot(u, v)", 1)
    np.testing.assert_array_equal(top, np.argsort(-scores)[:, :K])


def test_weights_learn_on_a_log_with_frozen_vectors():
    holdout = log_with_vectors()
    plain, _ = trained(holdout, "dot(u, v)", 1)
    weighted, top = trained(holdout, "dot(u * weights, v)", 8)
    assert weighted.fitness > 2 * plain.fitness
    assert not np.take_along_axis(holdout.train.toarray(), top, axis=1).any()
    np.testing.assert_array_equal(weighted.model.items, holdout.vectors.items)


def test_a_log_with_texts_has_bm25_beside_its_models_and_without_its_seen_items():
    sides = ([f"group{each % 4}" for each in range(count)] for count in (60, 48))
    holdout = dataclasses.replace(communities(), texts=Texts(*sides, "none"))
    assert not any(signal.unsuited(holdout) for signal in REFERENCES.values())
    # A group has 12 items, of which a user has seen 6.
    assert judged("bm25", holdout, 6).per_user["recall@6"].min() == 1


def test_what_is_derived_is_shared_among_holdouts_and_follows_a_changed_part():
    holdout = log_with_vectors(candidates=Candidates(3))
    assert dataclasses.replace(holdout, train=holdout.held_out).shortlist is holdout.shortlist
    users, items = holdout.vectors.arrays
    turned = dataclasses.replace(holdout, vectors=Vectors(-users, items))
    assert not (turned.shortlist[:, :, None] == holdout.shortlist[:, None]).any()
    assert turned.content_fingerprint != holdout.content_fingerprint


def test_fingerprints_are_those_that_saved_runs_hold():
    judged = pd.DataFrame({"query": list("abcdef"), "document": list("uvwxyz")})
    texts = {
        "queries": {name: f"find {name}{name}" for name in "abcdef"},
        "documents": {name: f"about {name}{name}" for name in "uvwxyz"},
    }
    vectors = {
        "query_vectors": (list("abcdef"), np.eye(6)),
        "document_vectors": (list("uvwxyz"), np.tri(6)),
    }
    given = texts, vectors, texts | vectors | {"pool": 2}
    found = [load(judged, DataConfig(**flags)).fingerprint()[:16] for flags in given]
    assert found == ["91a5141c78a75049", "422f09026f323c40", "fb1c5a15d9c0ad7f"]
