"""Running a cell, from wherever its run folder had got to."""

import dataclasses
import functools
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import smgjax
from experiments.core.cells import SMOKE_DATA, Cell, Result, Search, save
from experiments.core.machine import this_machine
from smgjax.datasets.config import DataConfig
from smgjax.datasets.dataset import Dataset
from smgjax.datasets.load import load
from smgjax.datasets.planted import planted
from smgjax.errors import SmgjaxError
from smgjax.runs import files, folder
from smgjax.verdict.records import ndcg

_SIZES = ("users", "items", "pairs", "train", "validation", "test")
_SPARE_GENERATIONS = 2
"""A matched search ends on its trainings. It has this many times the generations to spend them."""


@dataclasses.dataclass(frozen=True)
class Site:
    """Where and how cells run. None of it changes a result, apart from rounding."""

    results: Path
    runs: Path
    data_dir: str | None
    compute: Mapping[str, Any]


@functools.lru_cache(maxsize=1)
def open_dataset(name: str, data_dir: str | None) -> Dataset:
    if name == SMOKE_DATA:
        return planted(120, 150, 15, dimensions=2)
    return load(name, DataConfig(data_dir=data_dir))


def run(cell: Cell, site: Site) -> Result:
    """Runs the cell, and saves its result."""
    began = time.monotonic()
    dataset, settings = open_dataset(cell.data, site.data_dir), _settings(cell, site)
    summary = smgjax.data(dataset)
    result = Result(
        *(cell.data, cell.encoder, cell.row.name, cell.budget, cell.seed),
        seeds=tuple(range(cell.seed, cell.seed + settings.get("seeds", 0))),
        settings=settings,
        sizes={name: getattr(summary, name) for name in _SIZES},
        fingerprint=summary.fingerprint,
        machine=this_machine(),
        versions=folder.versions(),
        seconds=time.monotonic() - began,
    )
    if cell.row.command != "data":
        with files.writing(site.runs):
            site.runs.mkdir(parents=True, exist_ok=True)
        share = None if cell.row.timed else site.runs / "shared.sqlite"
        place = {
            "out": site.runs / cell.group / cell.name,
            "shared_trainings": share,
            **site.compute,
        }
        if cell.row.timed:
            _warm_up(dataset, settings | dict(site.compute))
        work = _search if cell.row.command == "search" else _evaluate
        result = dataclasses.replace(result, **work(dataset, settings | place))
    save(cell.path(site.results), result.to_dict())
    return result


def _settings(cell: Cell, site: Site) -> dict[str, Any]:
    settings = cell.settings()
    if (other := cell.matched()) is not None:
        if not other.path(site.results).exists():
            raise SmgjaxError(f"It gets the trainings of {other.name}, which has not finished.")
        search = Result.read(other.path(site.results)).search
        assert search is not None
        settings["trainings"] = search.trained
        settings["generations"] *= _SPARE_GENERATIONS
    return settings


def _warm_up(dataset: Dataset, settings: dict[str, Any]) -> None:
    """Compiles what a timed search needs, which would otherwise be charged to the first alone."""
    brief = {"generations": 1, "epochs": 1, "proxy_epochs": 1, "seeds": 1, "progress": False}
    with tempfile.TemporaryDirectory() as out:
        smgjax.search(dataset, out=out, **settings | brief)


def _search(dataset: Dataset, settings: dict[str, Any]) -> dict[str, Any]:
    found = smgjax.search(dataset, **settings)
    *finalists, _dot = found.finalists
    search = Search(
        tuple(sorted(finalists, key=lambda each: -ndcg(each.validation))),
        *(found.trained, found.seconds.search, found.borrowed),
        *(found.progress.counts, found.surrogate),
    )
    cost = {"machine": this_machine(found.route), "seconds": found.seconds.total}
    return {"best": found.winner, "search": search, **cost}


def _evaluate(dataset: Dataset, settings: dict[str, Any]) -> dict[str, Any]:
    found = smgjax.evaluate(dataset, **settings)
    (best,) = found.results
    return {"best": best, "machine": this_machine(found.route), "seconds": found.seconds}
