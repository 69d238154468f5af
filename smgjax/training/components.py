"""A user's own operators, encoder and loss, given as objects or as `FILE.py:NAME`."""

import dataclasses
import functools
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from smgjax.errors import SmgjaxError
from smgjax.metrics.language import PAPER
from smgjax.metrics.tree import Operator
from smgjax.models.encoder import Encoder
from smgjax.models.losses import Loss
from smgjax.settings import suggestion
from smgjax.training.config import TrainingConfig

T = TypeVar("T")


def with_components(config: TrainingConfig) -> TrainingConfig:
    """The config with every `FILE.py:NAME` loaded, and built-in names in lower case."""

    def named(value: Any, kind: type) -> Any:
        if isinstance(value, str) and ":" not in value:
            return value.lower()
        return None if value is None else _component(value, kind)

    encoder, loss = named(config.encoder, Encoder), named(config.loss, Loss)
    if isinstance(encoder, Encoder) and encoder.__hash__ is None:
        raise SmgjaxError(f"{type(encoder).__name__} must be a dataclass with frozen=True.")
    return dataclasses.replace(
        config, encoder=encoder, loss=loss, operators=load_operators(config.operators)
    )


def load_operators(given: Any) -> tuple[Operator, ...]:
    listed = given if isinstance(given, list | tuple) else [given]
    operators = tuple(_component(each, Operator) for each in listed)
    PAPER.extended(operators)
    return operators


def _component(value: Any, kind: type[T]) -> T:
    found = _load(value) if isinstance(value, str) else value
    if isinstance(found, type) and issubclass(found, kind):
        found = found()
    if not isinstance(found, kind):
        raise SmgjaxError(f"Expected a smgjax.{kind.__name__}, not {value!r}.")
    return found


def _load(reference: str) -> Any:
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py"):
        raise SmgjaxError(f"Expected FILE.py:NAME, not {reference!r}.")
    path = Path(file).resolve()
    if not path.is_file():
        raise SmgjaxError(f"There is no file {file}.")
    module = _module(path, path.read_bytes())
    if not hasattr(module, name):
        raise SmgjaxError(f"{file} does not define {name!r}.{suggestion(name, vars(module))}")
    return getattr(module, name)


@functools.cache
def _module(path: Path, source: bytes) -> ModuleType:
    """Runs a file once for each content, so that its objects keep their compiled code."""
    spec = importlib.util.spec_from_file_location(f"user_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise SmgjaxError(f"{path} could not be run: {type(error).__name__}: {error}") from error
    return module
