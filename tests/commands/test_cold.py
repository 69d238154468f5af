"""Tested users who have no training pair."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

import smgjax
from smgjax.datasets.config import DataConfig
from smgjax.datasets.load import load
from smgjax.models.tables import Tables
from smgjax.models.towers import Dnn
from smgjax.ranking import cold
from smgjax.ranking.full import Ranking, tie_order
from smgjax.runs import identity
from tests.commands import small
from tests.training import world


def arrivals(users=100, returning=0):
    """Users come one after another, and favour low items. The first `returning` keep coming."""
    rng = np.random.default_rng(0)
    chances = 1 / np.arange(1, small.ITEMS + 1)
    rows = []
    for user in range(users):
        items = rng.choice(small.ITEMS, 10, replace=False, p=chances / chances.sum())
        times = np.arange(10) * users // 10 if user < returning else [user] * 10
        rows += [(f"u{user}", f"i{i}", 1000 + time) for i, time in zip(items, times, strict=True)]
    return pd.DataFrame(rows, columns=["user", "item", "time"])


def popular_ndcg(holdout, k):
    """Of each tested user, if all get the items with the most users."""
    train, wanted = holdout.train.toarray(), holdout.held_out.toarray()
    top = sorted(tie_order(train.shape[1]), key=lambda item: -train[:, item].sum())[:k]
    discounts = 1 / np.log2(np.arange(k) + 2)
    return [row[top] @ discounts / discounts[: int(row.sum())].sum() for row in wanted if row.any()]


def test_every_model_scores_cold_users_on_the_popular_items():
    dataset = load(arrivals(), DataConfig(split="time"))
    assert dataset.summary().cold_users == {"validation": 10, "test": 10}
    asked = {"metric": ["dot(u, v)", "-l2_norm(v)"], "baseline": ["popularity", "ease"]}
    for each in smgjax.evaluate(arrivals(), split="time", **asked, **small.TRAINING).results:
        for found, part in ((each.validation, dataset.development()), (each.test, dataset.final())):
            assert found["ndcg@5"] == pytest.approx(np.mean(popular_ndcg(part, 5)))


def test_warm_users_keep_their_own_ranking_among_cold_ones():
    holdout = load(arrivals(returning=7), DataConfig(split="time")).final()
    warm = cold.warm_among_judged(holdout)
    assert warm.sum() == 7 < len(warm)

    def own(users):
        assert holdout.train[users].sum(axis=1).all()
        return Ranking(np.tile(users[:, None], 3), np.ones((len(users), 3)), True)

    top = cold.as_served(holdout, None, 3)(own).items
    assert top[warm, 0].tolist() == cold.judged_users(holdout.held_out)[warm].tolist()
    counts = holdout.train.sum(axis=0)
    assert (counts[top[~warm]] == np.sort(counts)[:-4:-1]).all()


def test_a_user_with_features_is_not_cold_to_the_encoder_that_reads_them():
    features = pd.DataFrame({"user": ["u0", "u99"], "land": ["fr", "de"]})
    dataset = load(arrivals(), DataConfig(split="time", user_features=features))
    for encoder, expected in ((Dnn(), ["u99"]), (Tables(), []), (None, [])):
        warm = cold.is_warm(dataset.final(), encoder)
        tested = dataset.test.sum(axis=1) > 0
        assert dataset.user_ids[warm & tested].tolist() == expected


def test_only_scores_that_cold_users_enter_are_saved_under_another_key(monkeypatch):
    setup, warm = world.setup_for(world.ROUTES["jax"]), world.HOLDOUT
    train = warm.train.copy()
    train.data[: train.indptr[cold.judged_users(warm.held_out)[0] + 1]] = 0
    train.eliminate_zeros()
    holdouts = warm, dataclasses.replace(warm, train=train)
    today = [identity.training_context(setup, each) for each in holdouts]
    monkeypatch.setattr(identity, "cold_rule", lambda *_: [])
    released = [identity.training_context(setup, each) for each in holdouts]
    assert today[0] == released[0] and today[1] != released[1]
