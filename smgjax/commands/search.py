"""`smgjax search`."""

import dataclasses
import functools
import os
import time
from typing import Any

from smgjax.commands.blend import plan_blend
from smgjax.commands.folds import Plan, carry_out
from smgjax.commands.inputs import open_data, start_jax, suited, trees_as_text
from smgjax.datasets.config import DataConfig
from smgjax.datasets.dataset import Dataset
from smgjax.deadlines import LAUNCH
from smgjax.errors import SmgjaxError
from smgjax.metrics.parsing import parse
from smgjax.metrics.printing import to_text
from smgjax.progress import Progress
from smgjax.runs import searching
from smgjax.runs.identity import describe, digest
from smgjax.runs.inheritance import method_of, predates_blends, read_earlier
from smgjax.runs.results import SearchResult
from smgjax.runs.run import default_out, run_config
from smgjax.searching import own
from smgjax.searching.choosing import OF_THE_RACE, names_signals, wants_blend, with_own_signals
from smgjax.searching.config import METHOD_NAMES, SearchConfig
from smgjax.searching.study import Study
from smgjax.settings import distribute
from smgjax.training.components import with_components
from smgjax.training.config import ComputeConfig, TrainingConfig


def search(
    data: Any = "demo", *, out: str | os.PathLike[str] | None = None, **settings: Any
) -> SearchResult:
    """Searches for a better similarity function than the dot product, and ends in a verdict.

    The same call again resumes the run, or returns its result if it has finished.

    Args:
        data: A name, the path of a file or a folder, a pandas or Polars frame, or a SciPy matrix.
        out: The run folder. By default, one under `runs/` named after the data and the settings.
        **settings: The flags of `smgjax search`. `method` may also be a `research.Proposer`, and
            one of `signals` a `Signal`.
    """
    began = LAUNCH.get(time.monotonic())
    settings = with_own_signals(trees_as_text(settings, "against"))
    configs = distribute(settings, SearchConfig, DataConfig, TrainingConfig, ComputeConfig)
    asked, reading, training, compute = configs
    progress = start_jax(compute)
    training = with_components(
        dataclasses.replace(training, recipe=training.recipe or asked.recipe)
    )
    against = None if asked.against is None else parse(asked.against, training.operators)
    asked = dataclasses.replace(asked, against=against and to_text(against))
    read_earlier(asked.start_from, training)  # A wrong folder is refused before any data is read.
    blends = plain = wants_blend(settings, against, method_of(asked.start_from))
    if not blends and names_signals(settings, against):
        raise SmgjaxError(
            "Signals are for --method=blend, as are lists, runs, item vectors alone and several "
            f"models, and not for --method={asked.method}."
        )
    asked, method = _with_proposer(asked, training, progress)
    dataset = open_data(data, reading, progress)
    training = suited(training, settings, dataset)

    def plan_race(fold: Dataset, asked: SearchConfig) -> Plan:
        starts, previous = read_earlier(asked.start_from, training)
        if method_of(asked.start_from) == "blend":
            raise SmgjaxError(f"--start_from={asked.start_from} has blends, which are not trained.")
        study = Study(asked, training, compute, fold.development(), against, starts, previous)
        named = asked.start_from and digest([each.describe() for each in starts])
        described = vars(study.config) | vars(training) | {"method": method, "starts": named}
        if plain:  # Only a race that was asked for records `signals`. See `predates_blends`.
            del described["signals"]
        config = run_config("search", data, fold, reading, described)
        own = not isinstance(asked.method, str)
        return Plan(
            config,
            default_out(config, config.settings["encoder"], method),
            study,
            functools.partial(searching.search_fold, study, fold),
            functools.partial(searching.replay, study, fold) if own else None,
        )

    if blends and settings.get("method") is None:
        named = against is not None or names_signals(settings, against)
        blends = named or not _stays_a_race(dataset, asked, out, plan_race)
    plan_for: Any = plan_race
    if blends:
        asked = dataclasses.replace(asked, method="blend")
        plan_for = functools.partial(plan_blend, data, (reading, training, compute), settings)
        for name in (name for name in OF_THE_RACE if settings.get(name) is not None):
            progress.notice(f"--{name} has no effect on a blend.")
    elif dataset.has_given_model and training.encoder != "frozen":
        raise SmgjaxError("A race takes --user_vectors as they are, so it takes no --encoder.")
    return carry_out(plan_for, dataset, asked, out, progress, began)


def _stays_a_race(dataset: Dataset, asked: SearchConfig, out: Any, plan_race: Any) -> bool:
    """Whether a plain search is on texts alone, or goes on from one that was a race."""
    if (earlier := method_of(asked.start_from)) is not None:
        return earlier != "blend"
    if dataset.by_query and dataset.vectors is None:
        return True
    return predates_blends(plan_race(dataset, asked).usual_out if out is None else out)


def _with_proposer(
    asked: SearchConfig, training: TrainingConfig, progress: Progress
) -> tuple[SearchConfig, str]:
    """The config with any proposer of the user's loaded and tried, and the method as recorded."""
    if isinstance(asked.method, str) and asked.method in METHOD_NAMES:
        return asked, asked.method
    proposer = own.load_proposer(asked.method)
    name, contents = type(proposer).__name__, digest(describe(own.members(proposer)))
    size = len(own.first_generation(proposer, training.seed, training.operators))
    if asked.population not in (None, size):
        progress.notice(f"--population has no effect: {name} starts with {size:,} formulas.")
    return dataclasses.replace(asked, method=proposer, population=size), f"{name}#{contents[:12]}"
