import dataclasses

import numpy as np
import pytest
from scipy.sparse import csr_array, eye_array

from smgjax.datasets.holdout import Holdout
from smgjax.datasets.load import load
from smgjax.errors import SmgjaxError
from smgjax.models import closed_form
from smgjax.training import references
from smgjax.training.subsets import limit_judged
from tests.models.oracle import sparse
from tests.training.world import HOLDOUT


def means(per_user):
    return {name: values.mean() for name, values in per_user.items()}


@pytest.mark.parametrize("name", references.NAMES)
def test_tuning_reports_what_its_settings_give_and_no_neighbour_is_better(name):
    settings, measures = references.tune(name, HOLDOUT, 5)
    assert measures == means(references.judge(name, settings, HOLDOUT, 5))
    for key, value in settings.items():
        for other in (value / 2, value * 2):
            neighbour = references.judge(name, settings | {key: other}, HOLDOUT, 5)
            assert neighbour["ndcg@5"].mean() <= measures["ndcg@5"]
    assert (measures["recall@5"] > 0.7) == (name != "popularity")


def test_the_grid_grows_to_a_best_point_far_outside_it(monkeypatch):
    def hill(name, settings, holdout, k):
        away = np.log2([settings["regularisation"] / 0.5, settings["alpha"] / 64])
        return {"ndcg@5": -np.array([away @ away])}

    monkeypatch.setattr(references, "judge", hill)
    assert references.tune("wals", HOLDOUT, 5)[0] == {"regularisation": 0.5, "alpha": 64}


def test_seen_items_are_ranked_only_with_repeats_and_only_judged_users_count():
    train = sparse([[1, 0, 0], [1, 1, 0], [1, 1, 0]])
    holdout = Holdout(train, sparse([[0, 1, 0], [0, 0, 0], [1, 0, 0]]))
    plain = references.judge("popularity", {}, holdout, 10)
    np.testing.assert_allclose(plain["ndcg@10"], [1, 0])
    again = references.judge("popularity", {}, dataclasses.replace(holdout, repeats=True), 10)
    np.testing.assert_allclose(again["ndcg@10"], [1 / np.log2(3), 1])


@pytest.mark.parametrize("first", [0, 1980])
def test_ties_favour_neither_low_ids_nor_high_ones(first):
    held_out = np.zeros((2, 2000))
    held_out[0, first : first + 20] = 1
    holdout = Holdout(sparse([[0] * 2000, [1] * 2000]), sparse(held_out))
    assert references.judge("popularity", {}, holdout, 20)["recall@20"][0] <= 0.1


def test_the_block_size_changes_nothing(monkeypatch):
    whole = references.judge("ease", {"regularisation": 7}, HOLDOUT, 5)
    monkeypatch.setattr(closed_form, "BLOCK_FLOATS", 350)
    np.testing.assert_equal(references.judge("ease", {"regularisation": 7}, HOLDOUT, 5), whole)


def test_a_model_too_large_for_memory_says_so():
    huge = Holdout(*[csr_array(eye_array(10**6, dtype=np.float32))] * 2)
    assert "about 7,450." in references.obstacle("ease", huge)
    assert references.obstacle("popularity", huge) is None
    for name in references.NAMES:
        assert references.obstacle(name, HOLDOUT) is None
        assert 0 < references.cost(name, HOLDOUT) < references.cost(name, huge)
        assert references.cost(name, limit_judged(huge, 10)) < references.cost(name, huge)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("slim", {}, "Choose from: popularity, ease, wals"),
        ("ease", {}, "takes a positive regularisation"),
        ("ease", {"regularisation": 0}, "takes a positive regularisation"),
        ("popularity", {"alpha": 1}, "takes no settings"),
    ],
)
def test_bad_requests_are_refused(name, settings, message):
    with pytest.raises(SmgjaxError, match=message):
        references.judge(name, settings, HOLDOUT, 5)


@pytest.mark.usefixtures("real_data")
@pytest.mark.parametrize(
    ("name", "settings", "expected", "tolerance"),
    [
        ("ease", {"regularisation": 100}, (0.26114, 0.20785), 5e-6),
        ("wals", {"regularisation": 50, "alpha": 10}, (0.2581, 0.2023), 0.005),
    ],
)
def test_lastfm_gives_the_figures_of_other_implementations(name, settings, expected, tolerance):
    found = means(references.judge(name, settings, load("lastfm").final(), 20))
    assert (found["recall@20"], found["ndcg@20"]) == pytest.approx(expected, abs=tolerance)
