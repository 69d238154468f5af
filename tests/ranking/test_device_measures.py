import numpy as np
import pytest
from scipy.sparse import csr_array

from smgjax.ranking import device_measures
from smgjax.ranking.measures import judged_users, measure


@pytest.mark.parametrize("seed", range(3))
def test_the_device_measures_as_the_host_does(seed):
    rng = np.random.default_rng(seed)
    density = rng.random((40, 1)) ** 3
    held_out = csr_array(rng.integers(-1, 4, (40, 30)) * (rng.random((40, 30)) < density))
    users = rng.permutation(judged_users(held_out))
    top = np.argsort(rng.random((len(users), 30)))[:, :8]
    top[::3, 5:] = -1
    found = device_measures.measure(
        top, users, device_measures.to_relevance(held_out, 8), k=8, mrr=True
    )
    expected = measure(top, held_out[users], 8, mrr=True)
    assert found.keys() == expected.keys() and expected["ndcg@8"].any()
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, atol=1e-6)
