"""The experiments' own files: written whole or not at all, and read with a clear error."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from smgjax import SmgjaxError

FORMAT = 1


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A stream whose contents take the path's place once they are complete."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise SmgjaxError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SmgjaxError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (ValueError, LookupError, TypeError, ExceptionGroup) as error:
        raise SmgjaxError(f"{path} is damaged ({error}). Delete it to run it again.") from error


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    with replacing(path) as stream:
        stream.write(json.dumps({"format": FORMAT, **content}, indent=1).encode() + b"\n")


def read_json(path: Path) -> dict[str, Any]:
    with reading(path):
        content = dict(json.loads(path.read_bytes()))
        if (version := content.pop("format")) > FORMAT:
            raise SmgjaxError(f"{path} has format {version}, and these scripts read {FORMAT}.")
        return content
