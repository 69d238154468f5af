"""The one way in: a name, a path, a frame or a matrix becomes a `Dataset`."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from smgjax.datasets.assemble import assemble
from smgjax.datasets.config import DEFAULTS, DataConfig
from smgjax.datasets.dataset import Dataset
from smgjax.datasets.log import TEST, TRAIN, Log, from_numbers, join
from smgjax.datasets.named import NAMED, locate
from smgjax.datasets.planted import planted
from smgjax.errors import SmgjaxError


def load(source: Any, config: DataConfig = DEFAULTS) -> Dataset:
    """Reads, filters and splits a source."""
    if isinstance(source, Dataset):
        return source
    name = str(source).lower()
    if name == "demo":
        return dataclasses.replace(planted(config=config), name="demo")
    if name not in NAMED:
        raise SmgjaxError(f"Unknown data set {source!r}. Choose from: demo, {', '.join(NAMED)}.")
    logs = [_read(path, name == "gowalla") for path in locate(name, config.data_dir)]
    return assemble(name, join(logs, (TRAIN, TEST)) if len(logs) > 1 else logs[0], config)


def _read(path: Path, lists: bool) -> Log:
    import zipfile

    if path.suffix == ".zip":
        text = zipfile.Path(path, f"{path.stem}/{NAMED[path.stem][0].names[0]}").read_text()
    else:
        text = path.read_text()
    lines = text.replace("::", " ").splitlines()
    if lists:
        pairs = np.array([(u, i) for u, *items in map(str.split, lines) for i in items], np.int64)
    else:
        pairs = np.loadtxt(lines, np.int64, usecols=(0, 1))
    return from_numbers(pairs[:, 0], pairs[:, 1])
