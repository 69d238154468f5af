import pytest

from tests.commands import small


@pytest.fixture(scope="session")
def log(tmp_path_factory):
    return small.write_log(tmp_path_factory.mktemp("data") / "log.csv")
