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
_ALWAYS_IN_BLEND = ("method", "k", "seed")
_COMPONENTS = ("method", "operators", "encoder", "loss")
_OWN = "FILE.py:NAME"


def command(config: RunConfig, out: str | None = None) -> str:
    """A shell command or, if the data was handed over in Python, a call."""
    settings = _with_signals(config, _settings(config)) | ({} if out is None else {"out": out})
    return _spelled("search", config, settings)


def evaluation(config: RunConfig, result: SearchResult) -> str:
    """The command that trains and scores the winner alone, as the search did."""
    names = {f.name for each in (TrainingConfig, DataConfig) for f in dataclasses.fields(each)}
    shared = {name: value for name, value in _settings(config).items() if name in names}
    tuned: dict[str, Any] = {**settings_flags(result.winner)}
    if "#" in (config.settings["loss"] or ""):
        tuned.pop("loss", None)
    if result.verdict and not result.blend:  # A verdict trains under the fast recipe in any method.
        tuned["recipe"] = "fast"
    return _spelled("evaluate", config, shared | tuned | {"metric": result.winner.metric})


def _with_signals(config: RunConfig, settings: dict[str, Any]) -> dict[str, Any]:
    """The user's own signals among `signals`, where a run folder has them among `operators`."""
    if not (names := settings.get("signals")):
        return settings
    own = [each.partition("#")[0] for each in config.settings["operators"]]
    signals = [_OWN if name in own else name for name in names]
    moved = {
        "signals": signals if config.source in IN_MEMORY else ",".join(signals),
        "operators": [_OWN for name in own if name not in names],
    }
    return {name: value for name, value in (settings | moved).items() if value != []}


def _spelled(command: str, config: RunConfig, settings: dict[str, Any]) -> str:
    if config.source in IN_MEMORY:
        arguments = [f"{name}={value!r}" for name, value in settings.items()]
        return f"smgjax.{command}({', '.join([config.source, *arguments])})"
    flags = _flags({"data": [config.source, *config.other_sources]} | settings)
    return " ".join(["smgjax", command, *flags])


def own_components(config: RunConfig) -> list[str]:
    """Such as `operator lorentz`. A run folder keeps their names, and never says where they are."""

    def called(kind: str, name: str) -> str:
        if kind == "operators":
            kind = "signal" if name in config.settings.get("signals", ()) else "operator"
        return f"{kind} {name}"

    return [
        called(kind, each.partition("#")[0])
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
    defaults |= {"operators": [], "keep": [], "signals": []}
    plan = config.plan or {}  # A stored one may not say whether the budget alone ended the loop.
    always: tuple[str, ...] = _ALWAYS
    if saved["method"] == "blend":  # Its settings are saved as they were given.
        always = (*_ALWAYS_IN_BLEND, *["encoder"] * bool(plan.get("named_encoder")))
        defaults |= {"recipe": "fast", "encoder": saved["encoder"]}
        if config.data["synthetic"]:  # The demo has a default of its own.
            defaults["dimensions"] = None
    else:
        defaults |= method_defaults(saved["method"])
        open_ended = plan.get("open_ended", saved["generations"] != plan["generations"])
        if saved["time_budget"] and not open_ended:
            defaults["generations"] = None  # Left out, the budget would choose them.
    names = [
        *always,
        *(name for name in defaults if saved.get(name, defaults[name]) != defaults[name]),
    ]
    return {name: _unnamed(saved[name]) if name in _COMPONENTS else saved[name] for name in names}


def _unnamed(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_unnamed, value))
    return _OWN if "#" in value else value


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
