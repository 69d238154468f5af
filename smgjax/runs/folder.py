"""A run folder: who may write to it, and whether a command is the one that it was made for."""

import contextlib
import dataclasses
import importlib.metadata
import platform
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from smgjax.errors import SmgjaxError
from smgjax.runs import files

CONFIG, CHECKPOINT, CANDIDATES = "config.json", "checkpoint.sqlite", "candidates.jsonl"
PROGRESS, RESULT, MODEL, SURROGATE = "progress.json", "result.json", "model.npz", "surrogate.npz"

IN_PYTHON = "(given in Python)"
"""Stands in `reading` for arrays, frames and texts, which only the fingerprint covers."""

_PACKAGES = ("smgjax", "jax", "jaxlib", "flax", "optax", "numpy", "scipy")


@dataclasses.dataclass(frozen=True)
class RunConfig:
    """The contents of `config.json`.

    Attributes:
        settings: All that can change the result. A user's component is a name and a digest.
        source: How the data was named, and `reading`, the settings that it was read with.
        plan: The steps that a search's work was planned in.
    """

    command: str
    settings: dict[str, Any]
    fingerprint: str
    source: str
    reading: dict[str, Any]
    data: dict[str, Any]
    plan: dict[str, Any] | None = None
    versions: dict[str, str] = dataclasses.field(default_factory=dict)


def versions() -> dict[str, str]:
    installed = {name: importlib.metadata.version(name) for name in _PACKAGES}
    return {"python": platform.python_version(), **installed}


def read_config(path: Path) -> RunConfig:
    if not (path / CONFIG).is_file():
        raise SmgjaxError(f"{path} is not a run folder: it has no {CONFIG}.")
    content = files.read_json(path / CONFIG)
    with files.reading(path / CONFIG):
        return RunConfig(**content)


@contextlib.contextmanager
def claim(path: Path, wanted: RunConfig) -> Iterator[RunConfig | None]:
    """Locks the folder, and gives its config if it holds a run that `wanted` may continue."""
    with files.writing(path):
        path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(path / ".lock", timeout=0)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise SmgjaxError(f"Another run is writing to {path}. Choose another --out.") from None
    try:
        saved = read_config(path) if (path / CONFIG).exists() else None
        if differences := _differences(saved, wanted) if saved else _strangers(path):
            raise SmgjaxError(
                f"{path} holds something else: {'; '.join(differences)}. Nothing was changed. "
                "Choose another --out."
            )
        for partial in path.glob(".*.part"):
            partial.unlink()
        yield saved
    finally:
        lock.release()


def _strangers(path: Path) -> list[str]:
    names = (CHECKPOINT, CANDIDATES, PROGRESS, RESULT, MODEL, SURROGATE)
    return [f"a {name} with no {CONFIG}" for name in names if (path / name).exists()]


def _differences(saved: RunConfig, wanted: RunConfig) -> list[str]:
    if saved.command != wanted.command:
        return [f"a run of `smgjax {saved.command}`"]
    found = _changed(saved.settings, wanted.settings)
    if saved.fingerprint != wanted.fingerprint:
        sizes = [f"{each.source}, {each.data['pairs']:,} pairs" for each in (saved, wanted)]
        found.append(f"its data ({sizes[0]}) is not this data ({sizes[1]}) or is split otherwise")
        found += _changed(saved.reading, wanted.reading)
    return found


def _changed(saved: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    def continues(name: str) -> bool:
        return name == "generations" and (wanted[name] or 0) >= (saved[name] or 0)

    return [
        f"its --{name} is {saved[name]}, not {wanted[name]}"
        for name in wanted
        if name in saved and saved[name] != wanted[name] and not continues(name)
    ]
