"""Running a cell, from wherever its run folder had got to."""

import dataclasses
import importlib.metadata
import platform
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import smgjax
from experiments.core.cells import Cell, Result, Search, save
from experiments.core.findings import ndcg
from experiments.core.machine import this_machine
from experiments.core.sources import sampled, source
from smgjax import SmgjaxError

_SIZES = ("users", "items", "pairs", "train", "validation", "test")
_PACKAGES = ("smgjax", "jax", "jaxlib", "flax", "optax", "numpy", "scipy")
_SPARE_GENERATIONS = 2
"""A matched search ends on its trainings. It has this many times the generations to spend them."""


@dataclasses.dataclass(frozen=True)
class Site:
    """Where and how cells run. None of it changes a result, apart from rounding."""

    results: Path
    runs: Path
    data_dir: str | None
    compute: Mapping[str, Any]


def run(cell: Cell, site: Site) -> Result:
    """Runs the cell, and saves its result."""
    began = time.monotonic()
    data, settings = source(cell.data), _settings(cell, site)
    if users := cell.budget.users:
        data = sampled(data, users, site.runs / "samples" / f"{cell.data}-{users}", site.data_dir)
    summary = smgjax.data(data, data_dir=site.data_dir)
    result = Result(
        *(cell.data, cell.encoder, cell.row.name, cell.budget, cell.seed),
        seeds=tuple(range(cell.seed, cell.seed + settings.get("seeds", 0))),
        settings=settings,
        sizes={name: getattr(summary, name) for name in _SIZES},
        fingerprint=summary.fingerprint,
        machine=this_machine(),
        versions=_versions(),
        seconds=time.monotonic() - began,
    )
    if cell.row.command != "data":
        share = None if cell.row.timed else site.runs / "shared.sqlite"
        place = {"out": site.runs / cell.group / cell.name, "shared_trainings": share}
        given = {**settings, **site.compute, "data_dir": site.data_dir}
        if cell.row.timed:
            _warm_up(data, given)
        work = _search if cell.row.command == "search" else _evaluate
        result = dataclasses.replace(result, **work(data, given | place))
    save(cell.path(site.results), result.to_dict())
    return result


def _versions() -> dict[str, str]:
    installed = {name: importlib.metadata.version(name) for name in _PACKAGES}
    return {"python": platform.python_version(), **installed}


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


def _warm_up(data: Any, settings: dict[str, Any]) -> None:
    """Compiles what a timed search needs, which would otherwise be charged to the first alone."""
    brief = {"generations": 1, "epochs": 1, "proxy_epochs": 1, "seeds": 1, "progress": False}
    with tempfile.TemporaryDirectory() as out:
        smgjax.search(data, out=out, **settings | brief)


def _search(data: Any, settings: dict[str, Any]) -> dict[str, Any]:
    found = smgjax.search(data, **settings)
    *finalists, _dot = found.finalists
    search = Search(
        tuple(sorted(finalists, key=lambda each: -ndcg(each.validation))),
        *(found.trained, found.seconds.search, found.borrowed),
        *(found.progress.counts, found.surrogate),
    )
    cost = {"machine": this_machine(found.route), "seconds": found.seconds.total}
    return {"best": found.winner, "search": search, **cost}


def _evaluate(data: Any, settings: dict[str, Any]) -> dict[str, Any]:
    found = smgjax.evaluate(data, **settings)
    (best,) = found.results
    return {"best": best, "machine": this_machine(found.route), "seconds": found.seconds}
