"""The reference for the public API, from the docstrings and the settings' declarations."""

import dataclasses
import enum
import inspect
import re
import textwrap
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import smgjax
from smgjax.cli.commands import COMMANDS
from smgjax.cli.flags import description, fields_of

_SECTION = re.compile(r"\n\n(Args|Attributes|Returns|Example):\n")
_ENTRY = re.compile(r"^    (\S+): (.*(?:\n {8}.*)*)", re.M)
_ONLY = {
    "Operator": ("name", "inputs", "output", "apply", "latex", "constant", "expand"),
    "Signal": (
        *("name", "fit", "score", "embed", "settings"),
        *("starts", "history", "unsuited", "cost"),
    ),
    "Interactions": ("users", "items", "pair_users", "pair_items", "starts"),
    "Tree": ("kind", "size", "walk()", "graft()"),
}
"""All that is public of the classes that hold more."""


def public_fields(kind: type) -> list[str]:
    """The fields, or the members, that a program may rely on."""
    if issubclass(kind, enum.Enum):
        return [each.name for each in kind]
    if kind.__name__ in _ONLY:
        return [name for name in _ONLY[kind.__name__] if not name.endswith("()")]
    own = [each.name for each in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else ()
    return list(own or getattr(kind, "_fields", ()))


def public_methods(kind: type) -> list[str]:
    if kind.__name__ in _ONLY:
        return [name.removesuffix("()") for name in _ONLY[kind.__name__] if name.endswith("()")]
    ours = [base for base in kind.__mro__ if base.__module__.startswith("smgjax")]
    names = (name for base in ours for name in vars(base) if not name.startswith("_"))
    return [name for name in dict.fromkeys(names) if inspect.isroutine(getattr(kind, name, None))]


def public(test: Callable[[Any], bool], module: ModuleType = smgjax) -> dict[str, Any]:
    found = {name: getattr(module, name) for name in module.__all__}
    return {name: value for name, value in found.items() if test(value)}


def functions(_: Path) -> str:
    blocks = []
    for name, function in public(inspect.isfunction).items():
        summary, entries = _docstring(function)
        gives = inspect.signature(function).return_annotation.__name__
        blocks += [
            f"### `{name}{_parameters(function)}`",
            f"{summary} It returns `{gives}`.",
            _bullets(entries),
        ]
    return "\n\n".join(blocks)


def research(_: Path) -> str:
    blocks = []
    for name, function in public(inspect.isfunction, smgjax.research).items():
        blocks += [f"### `{name}{_parameters(function)}`", *_in_full(function)]
    for name, kind in public(inspect.isclass, smgjax.research).items():
        fields = {each: _docstring(getattr(kind, each))[0] for each in public_fields(kind)}
        blocks += [f"### `{name}`", _docstring(kind)[0], _bullets(fields), _example(kind)]
        for each in public_methods(kind):
            method = getattr(kind, each)
            blocks += [f"#### `{name}.{each}{_parameters(method)}`", *_in_full(method)]
    return "\n\n".join(filter(None, blocks))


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


def _sections(value: Any) -> dict[str, str]:
    """A docstring by its headings. Its prose has none."""
    parts = ["", *_SECTION.split(inspect.cleandoc(value.__doc__))]
    return dict(zip(parts[::2], parts[1::2], strict=True))


def _docstring(value: Any) -> tuple[str, dict[str, str]]:
    """Its prose on one line, and what it says of each argument or attribute."""
    sections = _sections(value)
    found = _ENTRY.findall(sections.get("Args") or sections.get("Attributes", ""))
    return " ".join(sections[""].split()), {word: " ".join(text.split()) for word, text in found}


def _in_full(function: Any) -> list[str]:
    summary, entries = _docstring(function)
    gives = " ".join(_sections(function).get("Returns", "").split())
    return [summary, _bullets(entries), gives and f"Returns: {gives}", _example(function)]


def _example(value: Any) -> str:
    text = textwrap.dedent(_sections(value).get("Example", ""))
    return text and f"```pycon\n{text}\n```"


def _parameters(function: Any) -> inspect.Signature:
    given = inspect.signature(function).parameters.values()
    return inspect.Signature([p.replace(annotation=p.empty) for p in given if p.name != "self"])


def _bullets(entries: dict[str, str]) -> str:
    return "\n".join(f"- `{word}`: {text}" for word, text in entries.items())


def _table(columns: list[str], rows: list[list[str]]) -> str:
    head, *body = (
        f"| {' | '.join(cell.replace('|', '&#124;') for cell in row)} |" for row in (columns, *rows)
    )
    return "\n".join([head, "|---" * len(columns) + "|", *body])


PARTS = {"functions": functions, "classes": classes, "research": research, "flags": flags}
