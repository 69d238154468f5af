import functools

import pytest

import smgjax
from tests.commands import small
from tests.serving import shop, timed


@pytest.fixture(scope="session")
def fitted(tmp_path_factory):
    """A formula's fit on the shop, not to be changed. Its training file is gone."""

    @functools.cache
    def fit(metric, **settings):
        place = tmp_path_factory.mktemp("fit")
        log = shop.write(place / "shop.csv")
        smgjax.fit(log, metric=metric, out=place / "run", **shop.SETTINGS | settings)
        log.unlink()
        return place / "run"

    return fit


@pytest.fixture(scope="session")
def blended(tmp_path_factory):
    """A blend's fit on the log with times, not to be changed."""

    @functools.cache
    def fit(metric, **settings):
        place = tmp_path_factory.mktemp("blend")
        log = timed.write(place / "log.csv")
        smgjax.fit(log, metric=metric, out=place / "run", **timed.SETTINGS | settings)
        return place / "run"

    return fit


@pytest.fixture(scope="session")
def searched(tmp_path_factory):
    """A search under the paper's recipe with a verdict, and its result."""
    place = tmp_path_factory.mktemp("search")
    settings = small.ES | {"recipe": "paper", "generations": 0, "verdict": True, "finalists": 1}
    settings |= {"loss": "bpr", "rate": 0.05, "seeds": 2, "k_core": 2}
    return place / "run", smgjax.search(
        shop.write(place / "shop.csv"), out=place / "run", **settings
    )
