"""Fixtures for the tests of `smgjax.datasets`."""

import pytest

from smgjax.datasets.config import DataConfig
from smgjax.datasets.load import load


@pytest.fixture
def read(tmp_path):
    """Saves text or bytes as a file, and loads it with these settings."""

    def read(content, name="log.csv", **settings):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load(path, DataConfig(**settings))

    return read
