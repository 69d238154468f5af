"""Estimates of a cell's time on this machine, from a short trial of each kind of training.

They assume the usual length of a training, no equivalent formula and no shared training.
"""

import functools
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import smgjax
from experiments.core import files
from experiments.core.budgets import MOST_EPOCHS
from experiments.core.cells import Cell, save, shapes
from experiments.core.machine import Machine, this_machine
from experiments.core.running import Site
from experiments.core.sources import source
from smgjax.research import random_formulas, train_population

# The defaults of the paper's methods, and the epochs between validations under each recipe.
PROXY_EPOCHS, MUTATION_RATIO, FINALISTS = 10, 0.7, 3
VALIDATE_EVERY = {"paper": 10, "fast": 5}

_USUAL_EPOCHS = {"paper": 700, "fast": 90}
_TUNING_TRAININGS = 20
_ACCELERATOR_JOBS = 24
_TRIAL_SECONDS, _MOST_TRIAL_EPOCHS = 4.0, 40
_NO_WARM_UP = 60.0
"""In a trial that takes this many seconds, compilation is too small a part to take out."""
_BASELINE_USERS = 1000
"""The MLP and TransCF rank slowly, so on large data their trial ranks for about this many."""


class Price(NamedTuple):
    """Seconds for each of the trainings that run side by side."""

    epoch: float
    ranking: float

    def training(self, epochs: float, rankings: int = 1) -> float:
        return epochs * self.epoch + rankings * self.ranking


def estimates(cells: Sequence[Cell], site: Site) -> Iterator[tuple[Cell, float]]:
    """Each cell and its seconds."""

    @functools.cache
    def read(data: str) -> tuple[smgjax.DataSummary, float]:
        read_once = functools.partial(smgjax.data, source(data), data_dir=site.data_dir)
        return read_once(), _timed(read_once)

    @functools.cache
    def price(data: str, encoder: str, recipe: str, baseline: str | None) -> Price:
        settings = {"encoder": encoder, "recipe": recipe, **shapes(data), **site.compute}
        settings |= {"data_dir": site.data_dir, "progress": False}
        return _trial(source(data), *read(data), baseline, settings)

    for cell in cells:
        seconds = read(cell.data)[1]
        if settings := cell.settings():
            own = price(cell.data, cell.encoder, settings["recipe"], settings.get("baseline"))
            seconds += training_seconds(settings, own)
        yield cell, seconds


def training_seconds(settings: Mapping[str, Any], price: Price) -> float:
    """Of a search or an evaluation with these settings."""
    recipe = settings["recipe"]
    epochs = min(_USUAL_EPOCHS[recipe], settings.get("epochs", MOST_EPOCHS[recipe]))
    full = price.training(epochs, math.ceil(epochs / VALIDATE_EVERY[recipe]))
    tested = settings["seeds"] * (full + price.training(0.8 * epochs))
    if "method" not in settings:
        return tested + settings.get("tune", False) * _TUNING_TRAININGS * full
    population = settings["population"]
    children = max(1, round(settings.get("mutation_ratio", MUTATION_RATIO) * population))
    formulas = population + settings["generations"] * children
    proxies = formulas * price.training(settings.get("proxy_epochs", PROXY_EPOCHS))
    loop = {"full": formulas * full, "surrogate": population * full}
    return loop.get(settings["method"], proxies) + (FINALISTS + 1) * tested


def _trial(
    data: Any,
    summary: smgjax.DataSummary,
    reading: float,
    baseline: str | None,
    settings: dict[str, Any],
) -> Price:
    """Times one epoch and then several, each with one ranking, and tells the two costs apart."""
    machine = this_machine()
    jobs = settings["in_flight"] or (_ACCELERATOR_JOBS if machine.accelerator else machine.cores)
    ranked = 1.0
    if baseline is not None and (users := min(summary.users, summary.validation)) > 3000:
        ranked = _BASELINE_USERS / users
        share = _BASELINE_USERS / (summary.train + summary.validation)
        settings = settings | {"validation_share": share}

    def train(epochs: int) -> None:
        if baseline is None:
            train_population(data, random_formulas(0, jobs, levels=3), epochs=epochs, **settings)
        else:
            brief: dict[str, Any] = {"epochs": epochs, "validate_every": epochs, "test": False}
            smgjax.evaluate(data, baseline=baseline, seeds=jobs, **brief, **settings)

    if (short := _timed(lambda: train(1))) < _NO_WARM_UP:
        short = _timed(lambda: train(1))
    more = min(math.ceil(_TRIAL_SECONDS / short), _MOST_TRIAL_EPOCHS)
    long = _timed(lambda: train(1 + more))
    epoch = max(long - short, long / 20) / more
    return Price(epoch / jobs, max(short - reading - epoch, 0) / ranked / jobs)


def _timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{max(seconds, 2):.0f} seconds"


def read_estimates(results: Path, group: str) -> dict[str, tuple[float, str]]:
    """The saved seconds of each cell by its name, and the machine that they are for."""
    path = _path(results, group)
    saved = files.read_json(path)["cells"] if path.exists() else {}
    return {name: (seconds, machine) for name, (seconds, machine) in saved.items()}


def save_estimates(
    results: Path, group: str, seconds: Mapping[Cell, float], machine: Machine
) -> None:
    new = {cell.name: (round(each), machine.describe()) for cell, each in seconds.items()}
    merged = read_estimates(results, group) | new
    save(_path(results, group), {"cells": dict(sorted(merged.items()))})


def _path(results: Path, group: str) -> Path:
    return results / "estimates" / f"{group}.json"
