import pytest

import smgjax
from tests.blending import logs
from tests.signals.conftest import either_route  # noqa: F401


@pytest.fixture(scope="session")
def log(tmp_path_factory):
    return logs.write(tmp_path_factory.mktemp("data") / "log.csv", logs.rows())


@pytest.fixture(scope="session")
def run(log, tmp_path_factory):
    """A finished search, not to be changed, and its result."""
    out = tmp_path_factory.mktemp("blend")
    with logs.brief_baseline():
        return out, smgjax.search(log, out=out, **logs.SEARCH)


@pytest.fixture
def brief_baseline():
    with logs.brief_baseline():
        yield
