"""Cases that are small enough to work out by hand."""

import numpy as np
import pytest

from smgjax.errors import SmgjaxError
from smgjax.signals.contract import Observed
from smgjax.signals.registry import REFERENCES
from tests.signals.world import fitted, item_weights, known_scores, without_times

pytestmark = pytest.mark.usefixtures("either_route")


@pytest.mark.parametrize("top", [0, 10])
def test_ease_on_three_users_who_each_have_both_items(top):
    signal = fitted("ease", without_times(np.ones((3, 2))), l2=1, b=0, p=0, top=top)
    np.testing.assert_allclose(item_weights(signal, 2), [[0, 0.75], [0.75, 0]], rtol=1e-6)


def test_ease_without_a_ridge_is_refused():
    data = without_times(np.ones((3, 2)))
    with pytest.raises(SmgjaxError, match="l2"):
        fitted("ease", data, l2=0, b=0, p=0)
    with pytest.raises(SmgjaxError, match="above 0"):
        REFERENCES["ease"].fit(Observed.of(data), regularisation=0)


def test_an_items_one_neighbour_by_cosine_is_never_itself():
    data = without_times([[1, 1, 0], [1, 1, 0], [1, 0, 1]])
    found = item_weights(fitted("neighbours", data, a=0.5, b=0, c=0.5, top=1), 3)
    np.testing.assert_allclose(found, [[0, 0.8165, 0], [0.8165, 0, 0], [0.5774, 0, 0]], atol=1e-4)


def test_one_graph_step():
    data = without_times([[1, 1, 0, 0], [0, 1, 1, 0]])
    found = known_scores(fitted("graph", data, steps=1, beta=0), data)
    np.testing.assert_allclose(found[0], [0.8536, 0.8536, 0.3536, 0], atol=1e-4)
