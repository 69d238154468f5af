import pytest
import scipy.sparse

import smgjax
from smgjax.datasets.load import load
from tests.commands import small


def test_results_come_in_the_order_asked(log):
    metrics = ["-l2_distance(u, v)", "DOT(u,v)", "l2_distance(u, v)"]
    result = smgjax.evaluate(log, metric=metrics, baseline="Popularity", seeds=2, **small.TRAINING)
    names = [each.metric for each in result.results]
    assert names == ["-l2_distance(u, v)", "dot(u, v)", "l2_distance(u, v)", "popularity"]
    near, dot, _, popularity = result.results
    assert min(near.test["ndcg@5"], dot.test["ndcg@5"]) > popularity.test["ndcg@5"]
    assert dot.seeds == 2
    assert dot.test_spread["ndcg@5"] > 0


def test_a_formula_that_diverges_leaves_its_neighbours_alone(log):
    wild = "dot(scale(u, 1e30), scale(v, 1e30))"
    alone = smgjax.evaluate(log, **small.TRAINING).results[0]
    failed, beside = smgjax.evaluate(log, metric=[wild, "dot(u, v)"], **small.TRAINING).results
    assert (failed.status, failed.validation, failed.test) == ("diverged", None, None)
    assert beside == alone
    with pytest.raises(smgjax.SmgjaxError, match="Every candidate failed"):
        smgjax.evaluate(log, metric=wild, **small.TRAINING)


def test_a_formula_that_cannot_learn_gets_a_notice(log):
    result = smgjax.evaluate(log, metric="l2_norm(u)", **small.TRAINING)
    assert "every item the same score" in result.notices[0]


def test_the_test_pairs_can_be_left_closed(log):
    (result,) = smgjax.evaluate(log, test=False, **small.TRAINING).results
    assert result.test is None
    assert result.validation["ndcg@5"] > 0


def test_tuning_never_loses_to_its_start(log):
    settings = small.TRAINING | {"loss": "bpr", "test": False}
    (plain,), (tuned,) = (smgjax.evaluate(log, tune=x, **settings).results for x in (False, True))
    assert tuned.trainings > 7
    assert tuned.validation["ndcg@5"] >= plain.validation["ndcg@5"]


def test_a_user_with_every_item_is_left_out_with_a_notice(log, tmp_path):
    pairs = load(log).all_pairs().toarray()
    pairs[0] = 1
    result = smgjax.fit(scipy.sparse.csr_array(pairs), out=tmp_path, **small.TRAINING)
    assert result.pairs == pairs.sum()
    assert "Users who have every item: 1, such as '0'" in result.notices[0]


def test_lightgcn_reproduces_the_papers_lastfm_figure(real_data):
    settings = {"encoder": "lightgcn", "recipe": "paper", "progress": False}
    (result,) = smgjax.evaluate("lastfm", **settings).results
    assert result.test == pytest.approx({"recall@20": 0.2680, "ndcg@20": 0.2096}, abs=0.006)
