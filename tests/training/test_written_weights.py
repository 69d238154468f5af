import numpy as np
import pytest

from smgjax.metrics.parsing import parse
from smgjax.metrics.trained import with_weights
from smgjax.training.jobs import fit_all
from tests.training import world


@pytest.mark.parametrize("route", world.ROUTES)
def test_written_weights_stay_as_they_are_while_the_rest_is_trained(route):
    free, values = parse("learned(3) * cos(u, weights * v)"), np.arange(world.DIMENSIONS) / 2
    jobs = [world.job(free), world.job(with_weights(free, values.tolist()))]
    trained, kept = (each.model.scorer_params for each in fit_all(world.fit_for(route), jobs))
    assert (trained.weights != 1).all()
    assert kept.weights.tolist() == values.tolist() and kept.offsets[0] != 0
