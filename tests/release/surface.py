"""The public surface as lines. `python -m tests.release.surface` adds new ones to the list."""

import importlib
import inspect
import json
from pathlib import Path

from experiments import reference
from smgjax import research
from smgjax.cli.commands import COMMANDS
from smgjax.cli.flags import fields_of
from smgjax.settings import plain_type

PROMISED = Path(__file__).with_name("surface.json")
_BUILT_BY_USERS = ("Operator", "Loss", "Lookup", "Signal")
_TAUGHT = (
    "metrics.parsing.parse",
    "metrics.printing.to_text",
    "metrics.printing.to_latex",
    "metrics.simplifying.simplify",
    "metrics.simplifying.simplify_for_ranking",
    "metrics.simplifying.frozen",
    "metrics.tracing.trace",
)
"""What docs/formulas.md imports by its module."""


def promised():
    return {name: set(parts) for name, parts in json.loads(PROMISED.read_text()).items()}


def offered():
    """What each function, class and command has."""
    functions, classes = reference.public(inspect.isfunction), reference.public(inspect.isclass)
    return {
        **{name: set(_function(each)) for name, each in functions.items()},
        **{name: set(_class(each)) for name, each in classes.items()},
        **{f"smgjax {name}": set(_flags(each)) for name, each in COMMANDS.items()},
        **{name: set(_arguments(_imported(name))) for name in _TAUGHT},
        **{
            f"research.{name}": set(_class(each) if inspect.isclass(each) else _arguments(each))
            for name, each in reference.public(callable, research).items()
        },
    }


def _imported(name):
    module, _, function = name.rpartition(".")
    return getattr(importlib.import_module(f"smgjax.{module}"), function)


def _arguments(function, name=""):
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        where = "" if each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) else f" at {place}"
        yield f"{name}({each.name}{where})"
        if each.default is not each.empty:
            yield f"{name}({each.name} is optional)"


def _function(function):
    yield f"gives {inspect.signature(function).return_annotation.__name__}"
    yield from _arguments(function)


def _class(kind):
    yield from reference.public_fields(kind)
    for method in reference.public_methods(kind):
        yield from _arguments(getattr(kind, method), method)
    if kind.__name__ in _BUILT_BY_USERS:
        yield from (each for each in _arguments(kind) if "depends" not in each)


def _flags(command):
    for field in fields_of([each for group in command.groups.values() for each in group]):
        yield f"--{field.name}: {plain_type(field).__name__}"
        yield from (f"--{field.name}={each}" for each in field.metadata["choices"] or ())


if __name__ == "__main__":
    before, now = promised(), offered()
    both = {name: sorted({*before.get(name, ()), *now.get(name, ())}) for name in before | now}
    lines = (f" {json.dumps(name)}: {json.dumps(parts)}" for name, parts in sorted(both.items()))
    PROMISED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
