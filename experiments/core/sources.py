"""The data that a cell names, as smgjax takes it."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

SMOKE_DATA = "planted"
NAMES = ("lastfm", "gowalla", "ml-1m", "ml-100k", "demo")

_USERS, _ITEMS, _CHOICES = 120, 150, 15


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
