"""The reference for the public API, from the docstrings and the settings' declarations."""

import dataclasses
import enum
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import smgjax
from smgjax.cli.commands import COMMANDS
from smgjax.cli.flags import description, fields_of

_SECTION = re.compile(r"\n\n(?:Args|Attributes):\n")
_ENTRY = re.compile(r"^    (\S+): (.*(?:\n {8}.*)*)", re.M)
_ONLY = {
    "Operator": ("name", "inputs", "output", "apply", "latex", "constant", "expand"),
    "Interactions": ("users", "items", "pair_users", "pair_items", "starts"),
}
"""All that is public of the classes that hold more."""


def public_fields(kind: type) -> list[str]:
    """The fields, or the members, that a program may rely on."""
    if issubclass(kind, enum.Enum):
        return [each.name for each in kind]
    own = [each.name for each in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else ()
    return list(_ONLY.get(kind.__name__) or own or getattr(kind, "_fields", ()))


def public_methods(kind: type) -> list[str]:
    if kind.__name__ in _ONLY:
        return []
    ours = [base for base in kind.__mro__ if base.__module__.startswith("smgjax")]
    names = (name for base in ours for name in vars(base) if not name.startswith("_"))
    return [name for name in dict.fromkeys(names) if inspect.isroutine(getattr(kind, name, None))]


def public(test: Callable[[Any], bool]) -> dict[str, Any]:
    found = {name: getattr(smgjax, name) for name in smgjax.__all__}
    return {name: value for name, value in found.items() if test(value)}


def functions(_: Path) -> str:
    blocks = []
    for name, function in public(inspect.isfunction).items():
        signature = inspect.signature(function)
        bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
        summary, entries = _docstring(function)
        blocks += [
            f"### `{name}{inspect.Signature(bare)}`",
            f"{summary} It returns `{signature.return_annotation.__name__}`.",
            "\n".join(f"- `{word}`: {text}" for word, text in entries.items()),
        ]
    return "\n\n".join(blocks)


def classes(_: Path) -> str:
    rows = []
    for name, kind in public(inspect.isclass).items():
        summary, entries = _docstring(kind)
        fields = [f"`{each}`" for each in public_fields(kind)]
        methods = [f"`{each}()`" for each in public_methods(kind)]
        notes = [f"`{each}`: {entries[each]}" for each in public_fields(kind) if each in entries]
        rows.append([f"`{name}`", ", ".join([*fields, *methods]), "<br>".join([summary, *notes])])
    return _table(["Class", "Fields and methods", "Meaning"], rows)


def flags(_: Path) -> str:
    """A flag that several commands share stands once."""
    takers: dict[dataclasses.Field[Any], list[str]] = {}
    for name, command in COMMANDS.items():
        for configs in command.groups.values():
            for field in fields_of(configs):
                takers.setdefault(field, []).append(f"`{name}`")
    groups: dict[str, list[list[str]]] = {}
    for field, names in takers.items():
        text = re.sub(r"([*_<])", r"\\\1", description(field))
        groups.setdefault(", ".join(names), []).append([f"`--{field.name}`", text])
    return "\n\n".join(
        f"### Of {names}\n\n{_table(['Flag', 'Meaning'], rows)}" for names, rows in groups.items()
    )


def _docstring(value: Any) -> tuple[str, dict[str, str]]:
    """Its prose on one line, and what it says of each argument or attribute."""
    prose, *section = _SECTION.split(inspect.cleandoc(value.__doc__))
    entries = {word: " ".join(text.split()) for word, text in _ENTRY.findall("".join(section))}
    return " ".join(prose.split()), entries


def _table(columns: list[str], rows: list[list[str]]) -> str:
    head, *body = (
        f"| {' | '.join(cell.replace('|', '&#124;') for cell in row)} |" for row in (columns, *rows)
    )
    return "\n".join([head, "|---" * len(columns) + "|", *body])


PARTS = {"functions": functions, "classes": classes, "flags": flags}
