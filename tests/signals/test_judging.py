import dataclasses

import numpy as np
import pytest
from scipy.sparse import csr_array, eye_array

import smgjax
from smgjax.datasets.holdout import Holdout
from smgjax.datasets.load import load
from smgjax.training.serializing import from_bytes, to_bytes
from tests.commands import small
from tests.models.oracle import sparse
from tests.signals.fitting import judged
from tests.training.world import HOLDOUT

NAMES = ("popularity", "ease", "wals")


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return small.write_log(tmp_path_factory.mktemp("data") / "log.csv")


@pytest.mark.parametrize("name", NAMES)
def test_tuning_reports_what_its_settings_give_and_no_neighbour_is_better(name, log):
    (found,) = smgjax.evaluate(log, baseline=name, **small.TRAINING).results
    holdout, settings = load(log).development(), found.settings
    assert found.validation == judged(name, holdout, 5, **settings).measures
    for key, value in settings.items():
        for other in (value / 2**0.5, value * 2**0.5):
            neighbour = judged(name, holdout, 5, **settings | {key: float(f"{other:.4g}")})
            assert neighbour.fitness <= found.validation["ndcg@5"]
    assert (found.validation["recall@5"] > 0.7) == (name != "popularity")


def test_seen_items_are_ranked_only_with_repeats_and_only_judged_users_count():
    train = sparse([[1, 0, 0], [1, 1, 0], [1, 1, 0]])
    holdout = Holdout(train, sparse([[0, 1, 0], [0, 0, 0], [1, 0, 0]]))
    np.testing.assert_allclose(judged("popularity", holdout, 10).per_user["ndcg@10"], [1, 0])
    again = judged("popularity", dataclasses.replace(holdout, repeats=True), 10)
    np.testing.assert_allclose(again.per_user["ndcg@10"], [1 / np.log2(3), 1])


def test_popularity_skips_what_each_user_has_seen_however_much_that_is():
    rng = np.random.default_rng(0)
    train = np.tri(40, 90, dtype=bool)  # Item i has 40 - i users, and user i the first i + 1 items.
    wanted = np.arange(40) + 1 + rng.integers(5, size=40)
    held_out = np.eye(90)[wanted] * (wanted < 40)[:, None]
    found = judged("popularity", Holdout(sparse(train), sparse(held_out)), 3).per_user["ndcg@3"]
    places = (wanted - np.arange(40))[wanted < 40]
    np.testing.assert_allclose(found, (places <= 3) / np.log2(places + 1))


@pytest.mark.parametrize("first", [0, 1980])
def test_ties_favour_neither_low_ids_nor_high_ones(first):
    held_out = np.zeros((2, 2000))
    held_out[0, first : first + 20] = 1
    holdout = Holdout(sparse([[0] * 1999 + [1], [1] * 1999 + [0]]), sparse(held_out))
    assert judged("popularity", holdout, 20).measures["recall@20"] <= 0.1


def test_the_block_size_changes_nothing(monkeypatch):
    whole = judged("ease", HOLDOUT, 5, regularisation=7).per_user
    monkeypatch.setattr("smgjax.ranking.given.BLOCK_FLOATS", 350)
    np.testing.assert_equal(judged("ease", HOLDOUT, 5, regularisation=7).per_user, whole)


def test_a_signal_too_large_for_memory_or_out_of_time_says_so():
    huge = judged("ease", Holdout(*[csr_array(eye_array(10**6, dtype=np.float32))] * 2), 5)
    assert huge.status == "rejected" and "about 11,176." in huge.note
    assert judged("wals", HOLDOUT, 5, deadline=0).status == "unfinished"


def test_a_signals_trial_reaches_another_process_whole():
    trial = judged("ease", HOLDOUT, 5)
    copy = from_bytes(trial.candidate, to_bytes(trial))
    np.testing.assert_equal(copy.model.signal, trial.model.signal)
    assert (copy.fitness, copy.pace) == (trial.fitness, trial.pace)


def test_a_saved_signal_serves_known_users_and_new_histories_as_numpy_does(log, tmp_path):
    fitted = smgjax.fit(log, metric="ease", out=tmp_path, **small.TRAINING)
    data = load(log)
    x = data.all_pairs().toarray().astype(np.float64)
    p = np.linalg.inv(x.T @ x + fitted.settings["regularisation"] * np.eye(small.ITEMS))
    scores = np.where(x[0], -np.inf, x[0] - x[0] @ p / p.diagonal())
    history = data.item_ids[x[0] > 0].tolist()
    for asked in ({"users": [data.user_ids[0]]}, {"history": history}):
        (found,) = smgjax.recommend(tmp_path, k=4, **asked).recommendations
        assert found.scores == pytest.approx(np.sort(scores)[::-1][:4], rel=1e-4)
        assert found.items[0] == data.item_ids[scores.argmax()]
    assert smgjax.export(tmp_path).agreement == 1


def test_popularity_is_fitted_without_training_and_can_be_exported(log, tmp_path, monkeypatch):
    monkeypatch.delattr("smgjax.training.population.fit_group")
    smgjax.fit(log, metric="popularity", out=tmp_path, **small.TRAINING)
    assert smgjax.export(tmp_path).agreement == 1


@pytest.mark.usefixtures("real_data")
@pytest.mark.parametrize(
    ("name", "settings", "expected", "tolerance"),
    [
        ("ease", {"regularisation": 100}, (0.26114, 0.20785), 5e-6),
        ("wals", {"regularisation": 50, "alpha": 10}, (0.2581, 0.2023), 0.005),
    ],
)
def test_lastfm_gives_the_figures_of_other_implementations(name, settings, expected, tolerance):
    found = judged(name, load("lastfm").final(), 20, **settings).measures
    assert (found["recall@20"], found["ndcg@20"]) == pytest.approx(expected, abs=tolerance)
