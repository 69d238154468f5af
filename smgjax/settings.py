"""Fields of frozen configs that know their own help text and limits.

A setting is declared once, beside the code it steers. Keyword arguments and command flags are
both derived from that declaration. This module and the configs import nothing heavy, so that
`--help` is quick.
"""

import dataclasses
import difflib
import math
import numbers
import os
import types
import typing
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from smgjax.errors import SmgjaxError

T = TypeVar("T")


def setting(
    default: Any,
    description: str,
    *,
    least: float | None = None,
    above: float | None = None,
    most: float | None = None,
    choices: Sequence[str] | None = None,
    several: bool = False,
) -> Any:
    """A dataclass field with a description and the values it accepts.

    With `several`, its flag may be repeated, and then gives a list in place of the one value.
    """
    limits = {"least": least, "above": above, "most": most, "choices": choices}
    return dataclasses.field(
        default=default, metadata={"help": description, "several": several, **limits}
    )


def plain_type(field: dataclasses.Field[Any]) -> Any:
    """The first type of a field's annotation: `int` for `int | None`."""
    if isinstance(field.type, types.UnionType) or typing.get_origin(field.type) is typing.Union:
        return typing.get_args(field.type)[0]
    return field.type


class Config:
    """Base of the frozen configs: checks every `setting` when the config is built."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            value = getattr(self, field.name)
            if value is not None or field.default is not None:
                object.__setattr__(self, field.name, _checked(field, value))


def _checked(field: dataclasses.Field[Any], value: Any) -> Any:
    def refuse(expectation: str) -> NoReturn:
        raise SmgjaxError(f"--{field.name} must be {expectation}, not {value!r}.")

    kind, limits = plain_type(field), field.metadata
    if typing.get_origin(kind) is Sequence:
        several = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
        return tuple(value) if several else (value,)
    if kind is str and isinstance(value, os.PathLike):
        value = os.fspath(value)
    kinds = typing.get_args(field.type) or (kind,)
    if kind is str and Any not in kinds and not limits["choices"] and not isinstance(value, kinds):
        refuse("text")
    if kind is bool and not isinstance(value, bool):
        refuse("true or false")
    if kind in (int, float):
        family = numbers.Integral if kind is int else numbers.Real
        if isinstance(value, bool) or not isinstance(value, family):
            refuse("a whole number" if kind is int else "a number")
        value = kind(value)
        if kind is float and not math.isfinite(value):
            refuse("finite")
        if limits["least"] is not None and value < limits["least"]:
            refuse(f"at least {limits['least']}")
        if limits["above"] is not None and value <= limits["above"]:
            refuse(f"above {limits['above']}")
        if limits["most"] is not None and value > limits["most"]:
            refuse(f"at most {limits['most']}")
    is_own = Any in kinds and (not isinstance(value, str) or ".py" in value)
    if limits["choices"] is not None and not is_own:
        if not isinstance(value, str) or value.lower() not in limits["choices"]:
            refuse("one of " + ", ".join(limits["choices"]))
        value = value.lower()
    return value


def to_path(given: Any, role: str) -> Path:
    """A path that a user gave, with `~` as their home."""
    if not isinstance(given, str | os.PathLike) or given == "":
        shown = repr(given) if isinstance(given, str) else f"a {type(given).__name__}"
        raise SmgjaxError(f"{role} must be a path, not {shown}.")
    return Path(os.path.expanduser(given))  # noqa: PTH111  Path raises on a name like ~draft.


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing if none is near."""
    near = difflib.get_close_matches(name.lower(), list(known), n=1)
    return f" Did you mean {near[0]}?" if near else ""


def lookup(kind: str, name: str, registry: Mapping[str, T]) -> T:
    """The entry of a registry, in any letter case, or an error that lists the known names."""
    if not isinstance(name, str) or name.lower() not in registry:
        raise SmgjaxError(f"Unknown {kind} {name!r}. Choose from: {', '.join(registry)}.")
    return registry[name.lower()]


def distribute(settings: Mapping[str, Any], *configs: type) -> tuple[Any, ...]:
    """Builds each config class from the settings that are its own. None is the default."""
    names = [[field.name for field in dataclasses.fields(config)] for config in configs]
    known = [name for group in names for name in group]
    for name in settings:
        if name not in known:
            raise SmgjaxError(f"Unknown setting {name!r}.{suggestion(name, known)}")
    return tuple(
        config(**{name: settings[name] for name in group if settings.get(name) is not None})
        for config, group in zip(configs, names, strict=True)
    )
