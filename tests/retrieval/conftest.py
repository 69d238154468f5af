import functools

import pytest

import smgjax
from experiments.lecture.generated import write_topics
from tests.retrieval import library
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


@pytest.fixture(scope="session")
def collection(tmp_path_factory):
    """The flags for `library`, which is not to be changed."""
    return library.write(tmp_path_factory.mktemp("library"))


@pytest.fixture(scope="session")
def blended(collection, tmp_path_factory):
    """A plain search on it, and its result."""
    out = tmp_path_factory.mktemp("blended")
    return out, smgjax.search(out=out, generations=1, population=6, progress=False, **collection)


@pytest.fixture(scope="session")
def with_every_signal(collection, tmp_path_factory):
    out = tmp_path_factory.mktemp("every")
    smgjax.fit(out=out, metric=library.EVERY_SIGNAL, progress=False, **collection)
    return out
