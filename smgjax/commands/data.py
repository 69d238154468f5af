"""`smgjax data`."""

import dataclasses
import os
from typing import Any

from smgjax.datasets.config import DataConfig
from smgjax.datasets.load import load, paths_of
from smgjax.datasets.summary import DataSummary
from smgjax.datasets.writing import write_split
from smgjax.errors import SmgjaxError
from smgjax.settings import distribute, to_path


def data(
    data: Any = "demo", *, out: str | os.PathLike[str] | None = None, **settings: Any
) -> DataSummary:
    """Says how a data set is read and split.

    Args:
        data: A name; a file, a folder, a glob or a list of those; a pandas or Polars frame; or a
            SciPy matrix.
        out: A folder to write the split to, as `train.csv`, `validation.csv` and `test.csv`.
        **settings: The flags of `smgjax data`.
    """
    (config,) = distribute(settings, DataConfig)
    if out is None:
        return load(data, config).summary()
    folder = to_path(out, "--out")
    if any(to_path(each, "--data").resolve() == folder.resolve() for each in paths_of(data)):
        raise SmgjaxError(f"{folder} is the --data itself. Choose another --out.")
    dataset = load(data, config)
    notices = *dataset.notices, *write_split(dataset, folder)
    return dataclasses.replace(dataset.summary(), notices=notices, out=os.fspath(out))
