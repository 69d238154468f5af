"""A search's config, as the command that it came from, and as one that scores its winner."""

import dataclasses
import shlex
from collections.abc import Iterator
from typing import Any

from smgjax.datasets.config import DataConfig
from smgjax.runs.folder import IN_MEMORY, RunConfig
from smgjax.runs.results import SearchResult
from smgjax.runs.tables import settings_flags
from smgjax.searching.config import SearchConfig, method_defaults
from smgjax.training.config import TrainingConfig

_ALWAYS = ("method", "encoder", "dimensions", "k", "seed")
_COMPONENTS = ("method", "operators", "encoder", "loss")


def command(config: RunConfig, out: str | None = None) -> str:
    """A shell command or, if the data was handed over in Python, a call."""
    settings = _settings(config) | ({} if out is None else {"out": out})
    return _spelled("search", config, settings)


def evaluation(config: RunConfig, result: SearchResult) -> str:
    """The command that trains and scores the winner alone, as the search did."""
    names = {f.name for each in (TrainingConfig, DataConfig) for f in dataclasses.fields(each)}
    shared = {name: value for name, value in _settings(config).items() if name in names}
    tuned: dict[str, Any] = {**settings_flags(result.winner)}
    if "#" in (config.settings["loss"] or ""):
        tuned.pop("loss", None)
    if result.verdict:  # It trains under the fast recipe, whatever the search itself used.
        tuned["recipe"] = "fast"
    return _spelled("evaluate", config, shared | tuned | {"metric": result.winner.metric})


def _spelled(command: str, config: RunConfig, settings: dict[str, Any]) -> str:
    if config.source in IN_MEMORY:
        arguments = [f"{name}={value!r}" for name, value in settings.items()]
        return f"smgjax.{command}({', '.join([config.source, *arguments])})"
    flags = _flags({"data": [config.source, *config.other_sources]} | settings)
    return " ".join(["smgjax", command, *flags])


def own_components(config: RunConfig) -> list[str]:
    """Such as `operator lorentz`. A run folder keeps their names, and never says where they are."""
    return [
        f"{kind.removesuffix('s') if kind == 'operators' else kind} {each.partition('#')[0]}"
        for kind in _COMPONENTS
        for each in _listed(config.settings[kind])
        if "#" in (each or "")
    ]


def _settings(config: RunConfig) -> dict[str, Any]:
    """Those that are not as they would be by default."""
    saved = config.reading | config.settings
    defaults = {
        field.name: field.default
        for each in (SearchConfig, TrainingConfig, DataConfig)
        for field in dataclasses.fields(each)
    }
    defaults |= method_defaults(saved["method"]) | {"operators": [], "keep": []}
    plan = config.plan or {}  # A stored one may not say whether the budget alone ended the loop.
    open_ended = plan.get("open_ended", saved["generations"] != plan["generations"])
    if saved["time_budget"] and not open_ended:
        defaults["generations"] = None  # Left out, the budget would choose them.
    names = [
        *_ALWAYS,
        *(name for name in defaults if saved.get(name, defaults[name]) != defaults[name]),
    ]
    return {name: _unnamed(saved[name]) if name in _COMPONENTS else saved[name] for name in names}


def _unnamed(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_unnamed, value))
    return "FILE.py:NAME" if "#" in value else value


def _flags(settings: dict[str, Any]) -> Iterator[str]:
    for name, values in settings.items():
        for value in _listed(values):
            if isinstance(value, bool):
                yield f"--{name}" if value else f"--no{name}"
            else:
                text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
                yield f"--{name}={shlex.quote(text)}"


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
