"""Estimates of a cell's time on this machine, from a short trial of each kind of training.

They assume the usual length of a training, no equivalent formula and no shared training.
"""

import dataclasses
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import smgjax
from experiments.core.cells import Cell, save
from experiments.core.machine import Machine
from experiments.core.running import Site, open_dataset
from smgjax.commands.plan import Market, Price, Thrift, make_plan
from smgjax.commands.study import Earlier, Study
from smgjax.commands.survey import survey
from smgjax.commands.workbench import start_jax
from smgjax.ranking.measures import judged_users
from smgjax.runs import files
from smgjax.searching.config import SearchConfig
from smgjax.searching.methods import METHODS, children
from smgjax.settings import distribute
from smgjax.training.config import ComputeConfig, TrainingConfig
from smgjax.training.jobs import Job, Outcome
from smgjax.training.pace import measure_pace, size_of
from smgjax.training.population import make_fit, workload
from smgjax.training.subsets import limit_judged, sample_users
from smgjax.verdict.config import EvaluateConfig

_TUNING_TRAININGS = 20
_TRIAL_PAIRS, _TRIAL_USERS = 100_000, 300


def estimates(cells: Sequence[Cell], site: Site) -> Iterator[tuple[Cell, float]]:
    """Each cell and its seconds."""
    markets: dict[Any, Market] = {}
    for cell in cells:
        began = time.monotonic()
        dataset = open_dataset(cell.data, site.data_dir)
        if cell.row.command == "data":
            smgjax.data(dataset)
            yield cell, time.monotonic() - began
            continue
        asked, evaluation, training, compute = distribute(
            {"method": "es", **cell.settings(), **site.compute},
            *(SearchConfig, EvaluateConfig, TrainingConfig, ComputeConfig),
        )
        start_jax(compute)
        config = METHODS[asked.method].complete(asked)
        study = Study(config, training, compute, dataset.development(), None, Earlier())
        if (key := (cell.data, dataclasses.replace(training, seed=0))) not in markets:
            markets[key] = survey(study, children(config))
        if cell.row.command == "search":
            plan = make_plan(asked, markets[key])
            yield cell, plan.search_seconds + plan.ending_seconds
            continue
        price = markets[key].search(1.0, None)
        for name in evaluation.baseline:
            price = _price_of_baseline(study, name, price)
        full, final = price.full(Thrift()), price.final(Thrift())
        yield cell, evaluation.tune * _TUNING_TRAININGS * full + training.seeds * (full + final)


def _price_of_baseline(study: Study, name: str, of_formula: Price) -> Price:
    whole = study.development
    trial = limit_judged(sample_users(whole, min(1, _TRIAL_PAIRS / whole.train.nnz)), _TRIAL_USERS)
    setup, at_once = study.search_setup(whole), study.training.seeds or 1
    fit = make_fit(setup, trial, at_once)

    def fit_baseline(jobs: Sequence[Job]) -> Iterator[tuple[int, Outcome]]:
        return fit([dataclasses.replace(job, candidate=setup.candidate(name)) for job in jobs])

    small, large = (
        size_of(workload(setup, each), setup.recipe, len(judged_users(each.held_out)))
        for each in (trial, whole)
    )
    pace = measure_pace(setup, fit_baseline, small, at_once)
    return of_formula._replace(epoch=pace.seconds(large, 1, 0), ranking=pace.seconds(large, 0, 1))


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
