import pytest

import smgjax
from tests.commands import small


@pytest.fixture(scope="session")
def log(tmp_path_factory):
    return small.write_log(tmp_path_factory.mktemp("data") / "log.csv")


@pytest.fixture(scope="session")
def es_run(log, tmp_path_factory):
    """A finished run, not to be changed, and its result."""
    out = tmp_path_factory.mktemp("es")
    return out, smgjax.search(log, out=out, **small.ES)


@pytest.fixture(scope="session")
def race_run(log, tmp_path_factory):
    out = tmp_path_factory.mktemp("race")
    return out, smgjax.search(log, out=out, **small.RACE)
