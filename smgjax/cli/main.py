"""The entry point."""

import json
import os
import sys
import time
from collections.abc import Sequence

import smgjax
from smgjax.cli.commands import COMMANDS
from smgjax.cli.flags import help_text, parse_flags
from smgjax.deadlines import LAUNCH
from smgjax.errors import SmgjaxError
from smgjax.settings import lookup

_HELP = {"-h", "-help", "--help", "--helpshort", "--helpfull"}


def main() -> None:
    LAUNCH.set(time.monotonic())
    sys.exit(run(sys.argv[1:]))


def run(words: Sequence[str]) -> int:
    """Runs a command line, and gives its exit status."""
    try:
        print(_answer(words), flush=True)
    except SmgjaxError as error:
        print(f"smgjax: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def _answer(words: Sequence[str]) -> str:
    if not words or words[0] in {*_HELP, "help"}:
        listed = [f"  {name:<11}{command.summary}" for name, command in COMMANDS.items()]
        hint = "`smgjax COMMAND --help` lists a command's usual flags, and --helpfull all."
        return "\n".join(["usage: smgjax COMMAND [flags]", "", *listed, "", hint])
    if words[0] == "--version":
        import importlib.metadata

        return f"smgjax {importlib.metadata.version('smgjax')}"
    name, command = words[0].lower(), lookup("command", words[0], COMMANDS)
    if _HELP & set(words):
        return help_text(name, command, full="--helpfull" in words)
    arguments, settings = parse_flags(command, words[1:])
    if command.argument and not command.argument.startswith("[") and not arguments:
        raise SmgjaxError(f"Usage: smgjax {name} {command.argument} [flags].")
    as_json = settings.pop("json", False)
    result = getattr(smgjax, name)(*arguments, **settings)
    return json.dumps(result.to_dict()) if as_json else result.describe()
