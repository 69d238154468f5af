import numpy as np
import pytest
import pytrec_eval
from scipy.sparse import csr_array

from smgjax.ranking.measures import ideal_gains, judged_users, measure


def one_user(grades, top, k):
    found = measure(np.array([top]), csr_array(np.array([grades], np.float32)), k)
    return found[f"recall@{k}"][0], found[f"ndcg@{k}"][0]


@pytest.mark.parametrize(
    ("grades", "top", "k", "recall", "ndcg"),
    [
        ([1, 1, 1, 0, 0], [0, 3, 4], 3, 1 / 3, 0.4693),
        ([1, 1, 1, 0, 0], [0, 3, 1], 3, 2 / 3, 0.7039),
        ([1, 1, 1, 1, 1], [3, 1], 2, 0.4, 1.0),
        ([2, 1], [1, 0], 2, 1.0, 0.8597),
        ([2, 1, 0, -1], [1, 0, 3, 2], 4, 1.0, 0.8597),
        ([1, -2], [1, 0], 1, 0.0, 0.0),
        ([1, 0, 0], [1, -1, -1], 3, 0.0, 0.0),
        ([0, 0, 1], [1, -1, -1], 3, 0.0, 0.0),
        ([0, 1], [1, 0], 10, 1.0, 1.0),
    ],
)
def test_known_answers(grades, top, k, recall, ndcg):
    assert one_user(grades, top, k) == pytest.approx((recall, ndcg), abs=5e-5)


@pytest.mark.parametrize("grades", [[1], [-1, 0, 1, 2, 3]], ids=["binary", "graded"])
@pytest.mark.parametrize("k", [1, 5, 20, 100])
def test_agrees_with_trec_eval(grades, k):
    rng = np.random.default_rng(k)
    rows, columns = np.nonzero(rng.random((60, 40)) < rng.uniform(0, 0.5, (60, 1)))
    held_out = csr_array((rng.choice(grades, len(rows)), (rows, columns)), shape=(60, 40))
    users = judged_users(held_out)
    top = np.argsort(rng.random((len(users), 40)))
    top[np.arange(40) >= rng.integers(1, 41, (len(users), 1))] = -1

    judgements = {str(user): {} for user in users}
    for (user, item), grade in held_out.todok().items():
        judgements.get(str(user), {})[str(item)] = int(grade)
    run = {
        str(user): {str(item): -float(place) for place, item in enumerate(row) if item >= 0}
        for user, row in zip(users, top, strict=True)
    }
    names = {f"ndcg_cut.{k}", f"recall.{k}"}
    expected = pytrec_eval.RelevanceEvaluator(judgements, names).evaluate(run)

    for ideal in (None, ideal_gains(held_out[users], k)):
        found = measure(top, held_out[users], k, ideal)
        for ours, theirs in (("ndcg", "ndcg_cut"), ("recall", "recall")):
            values = [expected[str(user)][f"{theirs}_{k}"] for user in users]
            np.testing.assert_allclose(found[f"{ours}@{k}"], values, atol=1e-12)


def test_only_users_with_a_relevant_item_are_judged():
    held_out = csr_array(([0, -1, 2, -1, 1], ([0, 1, 2, 4, 4], [0, 0, 0, 0, 1])), shape=(5, 2))
    assert judged_users(held_out).tolist() == [2, 4]


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32])
def test_grades_of_any_type_with_stored_zeros(dtype):
    relevant = csr_array((np.array([0, 1, 1], dtype), [0, 1, 2], [0, 3]), shape=(1, 3))
    found = measure(np.array([[2, 1]]), relevant, 2)
    assert found["ndcg@2"] == pytest.approx([1]) and found["recall@2"] == pytest.approx([1])


def test_no_users_give_no_values():
    found = measure(np.empty((0, 3), int), csr_array((0, 5)), 3)
    assert {name: each.shape for name, each in found.items()} == {"recall@3": (0,), "ndcg@3": (0,)}
