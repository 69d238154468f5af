"""absl flags, derived from the configs' fields."""

import collections
import dataclasses
import textwrap
import typing
from collections.abc import Sequence
from typing import Any

from absl import flags

from smgjax.cli.commands import Command
from smgjax.errors import SmgjaxError
from smgjax.settings import plain_type, suggestion

_FLAGS = {bool: flags.DEFINE_bool, int: flags.DEFINE_integer, float: flags.DEFINE_float}


def parse_flags(command: Command, words: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
    """The bare arguments, and the value of each flag that was given."""
    values, given = flags.FlagValues(), collections.defaultdict[str, list[Any]](list)
    fields = {each.name: each for group in command.groups.values() for each in fields_of(group)}
    for name, field in fields.items():
        define: Any = _FLAGS.get(plain_type(field), flags.DEFINE_string)
        define(name, None, field.metadata["help"], flag_values=values)
        _record(values[name], given[name])
    try:
        _, *arguments = values(["smgjax", *map(_with_underscores, words)])
    except flags.UnrecognizedFlagError as error:
        near = suggestion(f"--{error.flagname}", (f"--{name}" for name in values))
        raise SmgjaxError(f"Unknown flag --{error.flagname}.{near}") from None
    except flags.Error as error:
        raise SmgjaxError(f"Bad {error}".replace("Bad Missing", "Missing") + ".") from None
    if len(arguments) > bool(command.argument):
        raise SmgjaxError(
            f"Unexpected argument {arguments[bool(command.argument)]!r}. Write flags as "
            "--name=value, and put a formula or a glob in quotes."
        )
    return arguments, {name: _value(fields[name], own) for name, own in given.items() if own}


def _record(flag: flags.Flag, seen: list[Any]) -> None:
    """Notes every value that the flag is given, where absl keeps only the last."""
    parse = flag.parse

    def recorded(argument: Any) -> None:
        parse(argument)
        seen.append(flag.value)

    flag.parse = recorded  # type: ignore[method-assign]


def _value(field: dataclasses.Field[Any], given: list[Any]) -> Any:
    if _is_list(field):
        return given
    if given[1:] and field.metadata["several"]:
        return given
    first, *others = dict.fromkeys(given)
    if others:
        raise SmgjaxError(
            f"--{field.name} takes one value, and was given both {first!r} and {others[0]!r}."
        )
    return first


def help_text(name: str, command: Command, *, full: bool) -> str:
    usage = f"usage: smgjax {name} {command.argument or ''}".rstrip() + " [flags]"
    groups = {f"{title}:": fields_of(configs) for title, configs in command.groups.items()}
    lines = [usage, "", command.summary]
    if command.usual and not full:
        fields = {field.name: field for group in groups.values() for field in group}
        shown = [fields.pop(flag) for flag in command.usual.split()]
        groups = {f"The usual flags (--helpfull lists {len(fields)} more):": shown}
    for title, group in groups.items():
        lines += ["", title]
        for field in group:
            indents = {"initial_indent": f"  --{field.name:<17} ", "subsequent_indent": " " * 22}
            lines.append(textwrap.fill(description(field), 100, **indents))  # type: ignore[arg-type]
    return "\n".join(lines)


def description(field: dataclasses.Field[Any]) -> str:
    text, choices = field.metadata["help"], field.metadata["choices"]
    if choices and not all(choice in text for choice in choices):
        text += f" One of: {', '.join(choices)}."
    if _is_list(field) or field.metadata["several"]:
        text += " May be repeated."
    if _is_list(field) or field.default is None or "the default" in text:
        return text
    return f"{text} Default: {str(field.default).lower()}."


def fields_of(configs: Sequence[type]) -> list[dataclasses.Field[Any]]:
    return [field for config in configs for field in dataclasses.fields(config)]


def _is_list(field: dataclasses.Field[Any]) -> bool:
    return typing.get_origin(field.type) is Sequence


def _with_underscores(word: str) -> str:
    """`--time-budget=60` means `--time_budget=60`."""
    name, equals, value = word.partition("=")
    return f"--{name[2:].replace('-', '_')}{equals}{value}" if word.startswith("--") else word
