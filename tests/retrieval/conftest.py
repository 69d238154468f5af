import functools

import pytest

import smgjax
from experiments.lecture.generated import write_topics
from tests.retrieval.shelf import SEARCH


@pytest.fixture(scope="session")
def shelf(tmp_path_factory):
    """The flags for a small BEIR folder with vectors, which is not to be changed."""
    folder = tmp_path_factory.mktemp("topics")
    return {"data": folder, **write_topics(folder)}


@pytest.fixture(scope="session")
def searched(shelf, tmp_path_factory):
    out = tmp_path_factory.mktemp("searched")
    return out, smgjax.search(out=out, **shelf, **SEARCH)


@pytest.fixture(scope="session")
def fitted(shelf, tmp_path_factory):
    @functools.cache
    def fit(**settings):
        out = tmp_path_factory.mktemp("fitted")
        smgjax.fit(out=out, progress=False, **{"dimensions": 8, **shelf, **settings})
        return out

    return fit
