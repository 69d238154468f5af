"""A run folder: who may write to it, and whether a command is the one that it was made for."""

import contextlib
import dataclasses
import importlib.metadata
import math
import os
import platform
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import cattrs

from smgjax.datasets.config import DataConfig
from smgjax.datasets.summary import DataSummary
from smgjax.errors import SmgjaxError
from smgjax.runs import files
from smgjax.runs.identity import describe
from smgjax.runs.record import RESULT, Record
from smgjax.searching.config import SearchConfig
from smgjax.training.config import TrainingConfig
from smgjax.verdict.config import EvaluateConfig

CONFIG, CHECKPOINT, CANDIDATES = "config.json", "checkpoint.sqlite", "candidates.jsonl"
PROGRESS, MODEL, SURROGATE = "progress.json", "model.npz", "surrogate.npz"

IN_PYTHON = "(given in Python)"
"""Stands in `reading` for arrays, frames and texts, which only the fingerprint covers."""

IN_MEMORY = ("frame", "matrix")
"""The `source` of data that was handed over in Python."""

_DEFAULTS = {
    field.name: describe(field.default)
    for config in (SearchConfig, EvaluateConfig, TrainingConfig, DataConfig)
    for field in dataclasses.fields(config)
}
_PACKAGES = ("smgjax", "jax", "jaxlib", "flax", "optax", "numpy", "scipy")


@dataclasses.dataclass(frozen=True)
class RunConfig(Record):
    """The contents of `config.json`.

    Attributes:
        settings: All that can change the result. A user's component is a name and a digest.
        source: How the data was named, and `reading`, the settings that it was read with.
        other_sources: The rest of a repeated `--data`.
        plan: A search's population and generations, and the revision of its recipe.
        started_in: The way from the run folder to where relative paths were given from.
    """

    command: str
    settings: dict[str, Any]
    fingerprint: str
    source: str
    reading: dict[str, Any]
    data: dict[str, Any]
    plan: dict[str, Any] | None = None
    versions: dict[str, str] = dataclasses.field(default_factory=dict)
    started_in: str = "."
    other_sources: list[str] = dataclasses.field(default_factory=list)


def versions() -> dict[str, str]:
    installed = {name: importlib.metadata.version(name) for name in _PACKAGES}
    return {"python": platform.python_version(), **installed}


def read_config(path: Path) -> RunConfig:
    if not (path / CONFIG).is_file():
        raise SmgjaxError(f"{path} is not a run folder: it has no {CONFIG}.")
    config = RunConfig.read(path / CONFIG)
    with files.reading(path / CONFIG):
        cattrs.structure(config.data, DataSummary)
    return config


def write_config(path: Path, config: RunConfig) -> None:
    way = way_to(Path.cwd(), start=path.resolve())
    files.write_json(path / CONFIG, dataclasses.replace(config, started_in=way).to_dict())


def way_to(path: Path, start: Path) -> str:
    """A relative path or, where there is none, as between Windows drives, the absolute one."""
    try:
        return os.path.relpath(path, start)
    except ValueError:
        return os.fspath(path)


def unusual(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are not at their defaults, and so not one that a later version has added."""
    return {name: value for name, value in settings.items() if value != _DEFAULTS.get(name)}


@contextlib.contextmanager
def claim(path: Path, wanted: RunConfig) -> Iterator[RunConfig | None]:
    """Locks the folder, and gives its config if it holds a run that `wanted` may continue."""
    with files.locked(path, f"Another run is writing to {path}. Choose another --out."):
        saved = read_config(path) if (path / CONFIG).exists() else None
        if differences := _differences(saved, wanted) if saved else _strangers(path):
            raise SmgjaxError(
                f"{path} holds something else: {'; '.join(differences)}. Nothing was changed. "
                "Choose another --out."
            )
        for partial in path.glob(".*.part"):
            partial.unlink()
        yield saved


def _strangers(path: Path) -> list[str]:
    names = (CHECKPOINT, CANDIDATES, PROGRESS, RESULT, MODEL, SURROGATE)
    return [f"a {name} with no {CONFIG}" for name in names if (path / name).exists()]


def _differences(saved: RunConfig, wanted: RunConfig) -> list[str]:
    if saved.command != wanted.command:
        return [f"a run of `smgjax {saved.command}`"]
    settings = dict(wanted.settings)
    if (generations := settings.get("generations")) is not None and settings["method"] != "blend":
        before = saved.settings.get("generations")
        if generations >= min(before or 0, (saved.plan or {}).get("generations", math.inf)):
            settings["generations"] = before
    found = changed(saved.settings, settings)
    if saved.fingerprint != wanted.fingerprint:
        sizes = [f"{each.source}, {each.data['pairs']:,} pairs" for each in (saved, wanted)]
        found.append(f"its data ({sizes[0]}) is not this data ({sizes[1]}) or is split otherwise")
        found += changed(saved.reading, wanted.reading)
        if "validation_split" not in saved.reading and "as given; the last" in wanted.data["split"]:
            found.append("its validation was cut as by --validation_split=random")
    return found


def changed(saved: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    """A setting that is newer than the run was at its default there."""
    before = _DEFAULTS | dict(saved)
    return [
        f"its --{name} is {before.get(name)}, not {value}"
        for name, value in wanted.items()
        if before.get(name) != value
    ]
