import functools

import pytest

import smgjax
from tests.blending import logs
from tests.given import models


@pytest.fixture(scope="session")
def split(tmp_path_factory):
    """The folder that `data --out` writes for a log with times, not to be changed."""
    place = tmp_path_factory.mktemp("split")
    rows = [*logs.rows(), *((f"late{n}", f"i{50 + n}", 950) for n in range(5))]
    smgjax.data(logs.write(place / "log.csv", rows), out=place / "split", **logs.CUTS)
    return place / "split"


@pytest.fixture(scope="session")
def searched(split, tmp_path_factory):
    """The folder and the result of a search beside a model that has learned from those parts."""

    @functools.cache
    def search(given, parts=("train",), rank=3):
        place, model = tmp_path_factory.mktemp(given), models.svd(split, parts, rank)
        flags = models.write_vectors(place, model) if given == "vectors" else {}
        flags = flags or {"against_recommendations": models.write_lists(place, model)}
        signals = "neighbours,trend" + ",vectors" * (given == "vectors")
        with logs.brief_baseline():
            found = smgjax.search(
                split, out=place / "run", signals=signals, **models.QUICK, **flags
            )
        return place / "run", found

    return search
