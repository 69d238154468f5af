"""The command line of every table and figure."""

import dataclasses
import fnmatch
import importlib.util
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from absl import flags

from experiments.core import budgets, costs, running
from experiments.core.cells import RESULTS, RUNS, Cell, Row
from experiments.core.costs import duration
from experiments.core.experiment import Experiment
from experiments.core.machine import this_machine
from experiments.core.running import Site
from experiments.core.sources import NAMES, SMOKE_DATA
from smgjax import SmgjaxError

T = TypeVar("T")

_LEAST = {"population": 1, "generations": 0, "epochs": 1, "seeds": 1, "users": 1, "in_flight": 1}
_CHOICES = {"kernels": ("auto", "native", "jax"), "schedule": ("auto", "cores", "vmap")}
_COMPUTE = ("kernels", "schedule", "in_flight", "progress")


def main(experiment: Experiment, words: Sequence[str]) -> int:
    """Runs a command line, and gives its exit status."""
    given = _define_flags(experiment)
    if {"-h", "--help"} & set(words):
        print(f"usage: python -m experiments.{experiment.name} [flags]\n")
        print("\n".join(given.get_help(include_special_flags=False).splitlines()[2:]))
        return 0
    try:
        if extra := given(["", *words])[1:]:
            raise SmgjaxError(f"Expected a flag, not {extra[0]!r}.")
        return _carry_out(experiment, given)
    except (SmgjaxError, flags.Error) as error:
        _say(f"{experiment.name}: {error}")
        return 2
    except KeyboardInterrupt:
        _say("Interrupted. The same command goes on from here.")
        return 130


def _define_flags(experiment: Experiment) -> flags.FlagValues:
    """Apart from absl's global flags, so that scripts can be imported side by side."""
    values = flags.FlagValues()
    values.set_gnu_getopt()
    own: dict[str, Any] = {"flag_values": values}
    rows = ", ".join(_rows(experiment))
    presets = f"paper is the published setting, cpu is {experiment.cpu.label()}, and smoke runs "
    flags.DEFINE_enum(
        "budget", "cpu", ["smoke", "cpu", "paper"], presets + "on generated data.", **own
    )
    usual = f"{','.join(experiment.data)}; with --budget=cpu, {','.join(experiment.cpu_data)}"
    flags.DEFINE_list("data", None, f"Named data sets. Default: {usual}.", **own)
    flags.DEFINE_list("encoders", None, f"Default: {','.join(experiment.rows)}.", **own)
    flags.DEFINE_list("rows", None, f"Rows or points, where * matches any text: {rows}.", **own)
    flags.DEFINE_list("search_seeds", "0", "Each gives a search of its own.", **own)
    flags.DEFINE_integer("seeds", None, "How many seeds each final training has.", **own)
    flags.DEFINE_integer("population", None, "In place of the budget's.", **own)
    flags.DEFINE_integer("generations", None, "In place of the budget's.", **own)
    flags.DEFINE_integer("epochs", None, "A cap on full training.", **own)
    flags.DEFINE_integer("users", None, "Validate and test only so many users.", **own)
    flags.DEFINE_enum("recipe", None, ["paper", "fast"], "In place of the budget's.", **own)
    flags.DEFINE_bool("dry_run", False, "Only estimate the time on this machine.", **own)
    flags.DEFINE_bool("save_estimates", False, "A dry run that is kept for the tables.", **own)
    flags.DEFINE_bool("render", False, "Only write the tables and figures again.", **own)
    flags.DEFINE_string(
        "out", None, "Default: experiments/results; for smoke, a temporary folder.", **own
    )
    flags.DEFINE_string("data_dir", None, "Folder that holds the named data sets.", **own)
    flags.DEFINE_string("kernels", "auto", "As in smgjax search.", **own)
    flags.DEFINE_string("schedule", "auto", "As in smgjax search.", **own)
    flags.DEFINE_integer("in_flight", None, "As in smgjax search.", **own)
    flags.DEFINE_bool("progress", True, "Show each cell's progress on stderr.", **own)
    return values


def _carry_out(experiment: Experiment, given: flags.FlagValues) -> int:
    if experiment.draw is not None and importlib.util.find_spec("matplotlib") is None:
        raise SmgjaxError("Figures need matplotlib: pip install -e '.[experiments]'")
    _check(given)
    cells, site = _cells(experiment, given), _site(given)
    waiting = [cell for cell in cells if not cell.path(site.results).exists()]
    if given.dry_run or given.save_estimates:
        seconds = _estimate(waiting, site, finished=len(cells) - len(waiting))
        if given.save_estimates:
            costs.save_estimates(site.results, experiment.folder, seconds, this_machine())
            experiment.render(site.results)
        return 0
    failed = [] if given.render else _run(experiment, waiting, site)
    experiment.render(site.results)
    print(experiment.markdown(site.results))
    _say(f"The results are in {site.results}.")
    if failed:
        _say(f"These cells failed: {', '.join(failed)}.")
    return 1 if failed else 0


def _check(given: flags.FlagValues) -> None:
    """smgjax would refuse these too, but in every cell, and only once its data is read."""
    for name, least in _LEAST.items():
        if (value := given[name].value) is not None and value < least:
            raise SmgjaxError(f"--{name} must be at least {least}, not {value}.")
    for name, choices in _CHOICES.items():
        if (value := str(given[name].value)).lower() not in choices:
            raise SmgjaxError(f"--{name} must be one of {', '.join(choices)}, not {value!r}.")


def _run(experiment: Experiment, cells: Sequence[Cell], site: Site) -> list[str]:
    """The names of the cells that failed. One failure does not hold up the others."""
    failed = []
    for number, cell in enumerate(cells, 1):
        _say(f"Cell {number} of {len(cells)}: {cell.name}")
        try:
            running.run(cell, site)
        except SmgjaxError as error:
            _say(f"{cell.name} failed: {error}")
            failed.append(cell.name)
        experiment.render(site.results, figures=False)
    return failed


def _estimate(cells: Sequence[Cell], site: Site, finished: int) -> dict[Cell, float]:
    seconds = {}
    for cell, seconds[cell] in costs.estimates(cells, site):
        print(f"{cell.name:<68}{duration(seconds[cell]):>12}", flush=True)
    total = f", in about {duration(sum(seconds.values()))} on {this_machine().describe()}"
    print(f"Cells finished: {finished}. To run: {len(cells)}{total * bool(cells)}.")
    return seconds


def _cells(experiment: Experiment, given: flags.FlagValues) -> list[Cell]:
    """The chosen cells, each after any that it needs."""
    preset = {"smoke": budgets.SMOKE, "cpu": experiment.cpu, "paper": budgets.PAPER}[given.budget]
    changes = {name: given[name].value for name in vars(preset) if given[name].present}
    budget = dataclasses.replace(preset, **changes)
    if not all(each.isdecimal() for each in given.search_seeds or [""]):
        raise SmgjaxError("--search_seeds must be whole numbers, as in 0,1,2.")
    encoders = {name: name for name in experiment.rows}
    rows = _chosen_rows(experiment, given.rows or ["*"])
    cells = [
        experiment.cell(data, encoder, row, budget, int(seed))
        for data in _chosen_data(experiment, given)
        for seed in given.search_seeds
        for encoder in [_lookup("encoder", name, encoders) for name in given.encoders or encoders]
        for row in experiment.rows[encoder]
        if row.name in rows
    ]
    if not cells:
        raise SmgjaxError("None of those --encoders has any of those --rows.")
    return list(dict.fromkeys(each for cell in cells for each in (cell.matched(), cell) if each))


def _chosen_data(experiment: Experiment, given: flags.FlagValues) -> Sequence[str]:
    if given.budget == "smoke":
        if given.data:
            raise SmgjaxError("--budget=smoke runs on generated data, and takes no --data.")
        return [SMOKE_DATA]
    usual = experiment.cpu_data if given.budget == "cpu" else experiment.data
    known = {name: name for name in NAMES}
    return [_lookup("data set", name, known) for name in given.data or usual]


def _chosen_rows(experiment: Experiment, patterns: Sequence[str]) -> set[str]:
    known = _rows(experiment)
    return {
        name
        for pattern in patterns
        for name in fnmatch.filter(known, pattern) or [_lookup("row", pattern, known).name]
    }


def _rows(experiment: Experiment) -> dict[str, Row]:
    return {row.name: row for rows in experiment.rows.values() for row in rows}


def _site(given: flags.FlagValues) -> Site:
    smoke, compute = given.budget == "smoke", {name: given[name].value for name in _COMPUTE}
    out = given.out or (tempfile.mkdtemp(prefix="smgjax-smoke-") if smoke else RESULTS)
    results = Path(out).expanduser().resolve()
    if results.is_relative_to(RESULTS) and (smoke or results != RESULTS):
        raise SmgjaxError(f"{RESULTS} is for the real results alone. Choose another --out.")
    runs = RUNS if results == RESULTS else results / "runs"
    return Site(results, runs, given.data_dir, compute)


def _lookup(kind: str, name: str, known: Mapping[str, T]) -> T:
    if name.lower() not in known:
        raise SmgjaxError(f"Unknown {kind} {name!r}. Choose from: {', '.join(known)}.")
    return known[name.lower()]


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
