"""A small log with awkward ids, and the top K of a saved model in plain NumPy."""

import csv

import numpy as np

from smgjax.metrics.parsing import parse
from smgjax.runs.model import read_model
from tests.commands import small
from tests.metrics import oracle

ITEMS = [
    *("<script>", "'; DROP TABLE x; --", "=1+1", "'=1+1", "@home", "-5", "007", "7", "NA"),
    *("a,b", 'say "hi"', "back\\slash", "\\N", "\\.", "tab\tbed", "crème", "$$", "@schema@"),
    *(f"i{each}" for each in range(22)),
]
USERS = ["Smith, J", "0042", "=cmd()", "O'Neil\\", *(f"u{each}" for each in range(56))]
RARE = "rare"
"""A user with one row, whom the 2-core leaves out."""

SETTINGS = small.TRAINING | {"k_core": 2, "fixed_epochs": 6}
DISTANCE = "-square(l2_distance(u, v))"
L1 = "learned(-1) * l1_distance(hadamard(weights, u), v) + learned(0.1) * popularity"


def pairs():
    """Each user has ten neighbouring items on a ring. `RARE` has one of the most popular."""
    ring = [(u, ITEMS[(n + step) % 40]) for n, u in enumerate(USERS) for step in range(10)]
    return [*ring, (RARE, ITEMS[12])]


def write(path, rows=None, header=("user", "item")):
    with path.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([header, *(rows or pairs())])
    return path


def top(run, k, operators=(), extra=None):
    """Each trained user's best items, outside those that `pairs` gives them."""
    saved, seen = read_model(run), set(pairs())
    users, items, params, *_ = saved.model
    tree = parse(saved.metric, operators)
    scores = oracle.evaluate(tree, users[:, None], items, params, saved.features, extra=extra)
    return {
        user: [item for item in saved.item_ids[np.argsort(-row)] if (user, item) not in seen][:k]
        for user, row in zip(saved.user_ids.tolist(), scores, strict=False)
    }
