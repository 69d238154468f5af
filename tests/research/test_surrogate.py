import numpy as np
import pytest
import scipy.stats

import smgjax
from smgjax import SmgjaxError
from smgjax.research import Surrogate, random_formulas, to_text
from tests.commands import small

FORMULAS = random_formulas(0, 160, levels=3)
FITNESS = np.array([text.count("unit") - text.count("sub") for text in map(to_text, FORMULAS)])


@pytest.fixture(scope="module")
def surrogate():
    return Surrogate.fit(FORMULAS[:120], FITNESS[:120])


def test_it_ranks_formulas_that_it_has_not_seen(surrogate):
    assert scipy.stats.spearmanr(surrogate.predict(FORMULAS[120:]), FITNESS[120:]).statistic > 0.7
    assert surrogate.predict([]).shape == (0,)


def test_seeds_are_averaged_and_what_diverged_is_left_out(surrogate):
    by_seed = FITNESS[:, None] + np.array([-1.0, 1.0])
    by_seed[120:, 0] = np.nan
    again, other = (
        Surrogate.fit(FORMULAS, by_seed, seed=seed).predict(FORMULAS) for seed in (0, 1)
    )
    assert np.array_equal(again, surrogate.predict(FORMULAS))
    assert not np.array_equal(again, other)


def test_it_is_saved_without_a_pickle_and_predicts_the_same(surrogate, tmp_path):
    surrogate.save(file := tmp_path / "new" / "model")
    with np.load(file, allow_pickle=False) as arrays:
        assert {each.dtype.kind for each in arrays.values()} <= set("ifU")
    loaded = Surrogate.load(file)
    assert np.array_equal(loaded.predict(FORMULAS), surrogate.predict(FORMULAS))


def test_a_searchs_surrogate_predicts_what_it_did_there(log, tmp_path):
    smgjax.search(log, out=tmp_path, **small.ES | {"method": "surrogate", "population": 4})
    rows = [row for row in small.history(tmp_path) if row["status"] == "predicted"]
    predicted = Surrogate.load(tmp_path).predict([row["metric"] for row in rows])
    assert rows and predicted == pytest.approx([row["fitness"] for row in rows])


def test_a_file_that_is_no_surrogate_gets_a_message(surrogate, tmp_path):
    surrogate.save(good := tmp_path / "good.npz")
    arrays = dict(np.load(good))
    (tmp_path / "cut.npz").write_bytes(good.read_bytes()[:-100])
    np.savez(tmp_path / "other.npz", vectors=np.ones(3))
    np.savez(tmp_path / "shapes.npz", **arrays | {"vocabulary": arrays["vocabulary"][:3]})
    np.savez(tmp_path / "pickle.npz", **arrays | {"mean": np.array({}, object)})
    for name in ("cut", "other", "shapes", "pickle"):
        with pytest.raises(SmgjaxError, match="is damaged, or is not smgjax's"):
            Surrogate.load(tmp_path / f"{name}.npz")
    with pytest.raises(SmgjaxError, match=r"Cannot read .*surrogate\.npz"):
        Surrogate.load(tmp_path)


@pytest.mark.parametrize(
    ("fitness", "message"),
    [
        ([1, 2], r"shape \(3,\) or \(3, seeds\), not \(2,\)"),
        (np.ones((2, 3)), r"not \(2, 3\)"),
        (["a", "b", "c"], "array of numbers"),
        ([1, np.nan, np.nan], "needs 2 formulas with a fitness, and got 1"),
    ],
)
def test_a_fitness_that_does_not_fit_gets_a_message(fitness, message):
    with pytest.raises(SmgjaxError, match=message):
        Surrogate.fit(FORMULAS[:3], fitness)


def test_an_operator_that_it_does_not_know_is_named(surrogate):
    with pytest.raises(SmgjaxError, match="tanh is not among"):
        surrogate.predict(["tanh(dot(u, v))"])
