"""Tested users who have no training pair."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest

import smgjax
from smgjax.datasets.config import DataConfig
from smgjax.datasets.load import load
from smgjax.models.tables import Tables
from smgjax.models.towers import Dnn
from smgjax.ranking import cold
from smgjax.ranking.full import Ranking
from smgjax.runs import identity
from smgjax.verdict.records import compare
from tests.commands import small
from tests.training import world


def arrivals(users=100, returning=0):
    """Users come one after another, and favour low items. The first `returning` keep coming."""
    rng = np.random.default_rng(0)
    chances = 1 / np.arange(1, small.ITEMS + 1)
    rows = []
    for user in range(users):
        items = rng.choice(small.ITEMS, 10, replace=False, p=chances / chances.sum())
        times = np.arange(10) * (users - 1) // 9 if user < returning else [user] * 10
        rows += [(f"u{user}", f"i{i}", 1000 + time) for i, time in zip(items, times, strict=True)]
    return pd.DataFrame(rows, columns=["user", "item", "time"])


def trending(holdout):
    """A row counts half as much for every 2 of its age, which is 2% of the log's span."""
    items, times = holdout.events.items, holdout.events.times
    return np.argsort(-np.bincount(items, 0.5 ** ((times.max() - times) / 2)))


def popular_ndcg(holdout, k):
    """Of each tested user, if all get what is popular now."""
    top, wanted = trending(holdout)[:k], holdout.held_out.toarray()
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
    assert (top[~warm] == trending(holdout)[:3]).all()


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


SEARCH = small.RACE | {"split": "time", "generations": 0, "population": 4, "finalists": 1}


def test_no_formula_is_claimed_if_every_tested_user_is_cold(tmp_path):
    result = smgjax.search(arrivals(), out=tmp_path, against="-l1_distance(u, v)", **SEARCH)
    verdict = result.verdict
    assert (verdict.outcome, verdict.gain, verdict.reference) == ("no_difference", 0, None)
    assert (verdict.warm_users, verdict.cold_users) == (0, 10)
    (sentence,) = verdict.sentences
    assert sentence.startswith("Keep") and "all 10 tested users are cold" in sentence
    assert any(each.startswith("Every validation user is cold") for each in result.notices)
    assert "<dt>Cold users</dt><dd>10</dd>" in (tmp_path / "report.html").read_text()

    tested = load(arrivals(), DataConfig(split="time")).final()
    served = smgjax.recommend(tmp_path, users="u99,nobody", k=5).recommendations
    assert served[0].source == "popular"
    rows = arrivals().query("time >= 1090").groupby("user")["item"].agg(set)
    recall = np.mean([len(items & set(served[1].items)) / 10 for items in rows])
    assert result.winner.test["recall@5"] == pytest.approx(recall)
    assert result.winner.test["ndcg@5"] == pytest.approx(np.mean(popular_ndcg(tested, 5)))

    stored = json.loads((tmp_path / "result.json").read_text())
    del stored["verdict"]["warm_users"], stored["verdict"]["cold_users"]
    (tmp_path / "result.json").write_text(json.dumps(stored))
    again = smgjax.search(arrivals(), out=tmp_path, against="-l1_distance(u, v)", **SEARCH)
    assert again.notices[-1].startswith("This stored verdict ranked cold users (10 in the test)")


def test_cold_users_dilute_a_gain_and_add_nothing_to_its_proof():
    gains = np.random.default_rng(0).normal(0.1, 0.2, (3, 12))
    warm = np.arange(1200) < 12
    alone, among = (
        compare("a", "b", gains),
        compare("a", "b", np.pad(gains, [(0, 0), (0, 1188)]), warm),
    )
    assert among.outcome == alone.outcome
    assert among.gain == pytest.approx(gains.sum() / 3 / 1200)
    assert among.interval == pytest.approx(np.divide(alone.interval, 100))


def test_a_verdict_counts_both_kinds_and_breaks_down_the_warm(tmp_path):
    log = arrivals(returning=30)
    result = smgjax.search(log, out=tmp_path, against="0 * dot(u, v)", **SEARCH)
    final, verdict = load(log, DataConfig(split="time")).final(), result.verdict
    tested, known = (part.sum(axis=1) > 0 for part in (final.held_out, final.train))
    warm, cold_ones = (tested & known).sum(), (tested & ~known).sum()
    assert (verdict.warm_users, verdict.cold_users) == (warm, cold_ones) and warm and cold_ones
    baseline = next(each for each in result.contenders if each.metric == verdict.baseline)
    assert verdict.gain == pytest.approx(result.winner.test["ndcg@5"] - baseline.test["ndcg@5"])
    assert sum(each.count for each in verdict.breakdown.by_activity) == warm
    assert verdict.sentences[-1].endswith(f"{verdict.gain * tested.sum() / warm:+.4f}.")
    assert "the baseline's last training collapsed with 2 of 2" in verdict.sentences[-2]
