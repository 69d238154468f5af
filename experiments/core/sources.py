"""The data that a cell names, as smgjax takes it."""

import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

import smgjax

SMOKE_DATA = "planted"
NAMES = ("lastfm", "gowalla", "ml-1m", "ml-100k", "demo")

_USERS, _ITEMS, _CHOICES = 120, 150, 15
_PARTS = ("train", "validation", "test")


def source(name: str) -> str | csr_array:
    """The name itself or, for a smoke run, users who choose the items nearest them on a plane.

    Users crowd in the middle, so the items there are popular.
    """
    if name != SMOKE_DATA:
        return name
    rng = np.random.default_rng(0)
    users, items = rng.normal(size=(_USERS, 1, 2)), rng.uniform(-2, 2, (_ITEMS, 2))
    distances = np.linalg.norm(users - items, axis=-1)
    return csr_array(distances.argsort(axis=1).argsort(axis=1) < _CHOICES)


def sampled(data: Any, users: int, folder: Path, data_dir: str | None = None) -> str:
    """A split in which only so many users are held out. The others train on their validation too.

    So a model for the test learns from the same pairs as it does on the whole data.
    """
    with tempfile.TemporaryDirectory() as whole:
        smgjax.data(data, data_dir=data_dir, out=whole)
        train, validation, test = (
            Path(whole, f"{part}.csv").read_text().splitlines(keepends=True) for part in _PARTS
        )

    def user(line: str) -> str:
        return line.partition(",")[0]

    drawn = np.random.default_rng(0).permutation(sorted({*map(user, test[1:])}))[:users]
    kept = {user(test[0]), *drawn.tolist()}
    train += [line for line in validation if user(line) not in kept]
    held_out = ([line for line in part if user(line) in kept] for part in (validation, test))
    folder.mkdir(parents=True, exist_ok=True)
    for part, lines in zip(_PARTS, (train, *held_out), strict=True):
        (folder / f"{part}.csv").write_text("".join(lines))
    return str(folder)


LOGS: dict[str, tuple[str, dict[str, Any]]] = {
    "ml-100k": ("ml-100k", {}),
    "lastfm": ("lastfm", {}),
    "movietweetings": ("movietweetings/ratings.dat", {}),
    "amazon-beauty": ("amazon-beauty/log.tsv", {}),
    "online-retail": (
        "online-retail/online_retail.csv.gz",
        {"keep": "Quantity>0", "skip_bad_rows": True},
    ),
    "ml-1m": ("ml-1m", {}),
    "gowalla": ("gowalla", {}),
    "demo": ("demo", {}),
}
"""Each log's name, or its place under `$SMGJAX_DATA`, and the flags that it is read with."""


def log(name: str) -> tuple[str, dict[str, Any]]:
    place, flags = LOGS[name]
    return place if place in NAMES else str(Path(os.environ["SMGJAX_DATA"], place)), flags
