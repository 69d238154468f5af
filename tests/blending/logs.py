"""Small logs in which users keep to one group of items."""

import contextlib
from unittest import mock

import numpy as np

from smgjax.metrics.blends import signals_in
from smgjax.metrics.parsing import parse
from smgjax.signals.registry import SIGNALS
from tests.commands.small import history

CUTS = {"validation_from": 780, "test_from": 900}
DATA = CUTS | {"k": 5, "progress": False}
SEARCH = DATA | {"signals": "neighbours,trend", "generations": 1, "population": 6}


def rows(users=240, items=60, each=12, seed=0):
    """A user, an item and a time, in the order of time. Each item has its season."""
    rng = np.random.default_rng(seed)
    found = []
    for user in range(users):
        times = rng.uniform(0, 1000, each)
        liking = np.where(np.arange(items) % 3 == user % 3, 12.0, 1.0)
        for time in times:
            chances = liking * np.exp(-np.abs(np.linspace(0, 1000, items) - time) / 150)
            item = rng.choice(items, p=chances / chances.sum())
            liking[item] = 0
            found.append((f"u{user}", f"i{item}", round(time, 3)))
    return sorted(found, key=lambda row: row[2])


def write(path, rows):
    path.write_text("user,item,time\n" + "".join(f"{u},{i},{t}\n" for u, i, t in rows))
    return path


@contextlib.contextmanager
def brief_baseline():
    """WALS is narrow and only its ridge is tuned. Else it takes most of a small search's time."""
    settings = SIGNALS["wals"].settings
    held = {name: each._replace(tuned=name == "l2") for name, each in settings.items()}
    held["factors"] = held["factors"]._replace(default=8)
    with mock.patch.dict(settings, held):
        yield


def tried(run):
    """Each formula of a search, with what became of it."""
    return [(row["metric"], row["status"], row["fitness"]) for row in history(run)]


def names_in(formula, *own):
    return {leaf.operator.name for leaf in signals_in(parse(formula, own))}
