"""`smgjax data`."""

from typing import Any

from smgjax.datasets.config import DataConfig
from smgjax.datasets.load import load
from smgjax.datasets.summary import DataSummary
from smgjax.settings import distribute


def data(data: Any = "demo", **settings: Any) -> DataSummary:
    """Says how a data set is read and split.

    Args:
        data: A name, the path of a file or a folder, a pandas or Polars frame, or a SciPy matrix.
        **settings: The flags of `smgjax data`.
    """
    (config,) = distribute(settings, DataConfig)
    return load(data, config).summary()
