"""Writing a run's files whole or not at all, and reading them with their format checked."""

import contextlib
import errno
import json
import os
import sqlite3
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import filelock
import numpy as np
from numpy.typing import NDArray

from smgjax.errors import SmgjaxError

FORMAT = 1
"""Of run folders. Exports have a version of their own."""


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a full disk, a missing permission and the like into a message."""
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        cause = getattr(error, "strerror", None) or error
        raise SmgjaxError(
            f"Cannot write {path}: {cause}. What was saved before is intact, and the same command "
            "goes on from there."
        ) from error


@contextlib.contextmanager
def reading(path: Path, remedy: str = "") -> Iterator[None]:
    """Turns whatever a damaged file raises into a message."""
    try:
        yield
    except OSError as error:
        raise SmgjaxError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (
        ValueError,
        LookupError,
        TypeError,
        EOFError,
        RecursionError,
        ExceptionGroup,
        zipfile.BadZipFile,
    ) as error:
        raise SmgjaxError(
            f"{path} is damaged, or is not smgjax's ({error}). {remedy}".rstrip()
        ) from error


@contextlib.contextmanager
def locked(folder: Path, refusal: str) -> Iterator[None]:
    """Makes the folder, and keeps other writers out of it."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        lock = _take_lock(folder, refusal)
    try:
        yield
    finally:
        lock.release()


def _take_lock(folder: Path, refusal: str) -> filelock.BaseFileLock:
    """The system's lock, which a killed process frees. Where there is none, a marker file."""
    try:
        lock = filelock.FileLock(folder / ".lock", timeout=0, fallback_to_soft=False)
        lock.acquire()
        return lock
    except filelock.Timeout:
        raise SmgjaxError(refusal) from None
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP):
            raise
    # The short wait lets filelock clear the marker of a process that died on this machine.
    marker = filelock.SoftFileLock(folder / ".writing", timeout=0.2)
    try:
        marker.acquire()
    except filelock.Timeout:
        raise SmgjaxError(
            f"{refusal} If it has been killed, which this file system cannot tell, remove "
            f"{marker.lock_file} and give the same command again."
        ) from None
    return marker


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A stream whose contents take the path's place once they are complete."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.part")
    with writing(path):
        try:
            with partial.open("wb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_json(path: Path, content: Mapping[str, Any], version: int = FORMAT) -> None:
    with replacing(path) as stream:
        stream.write(json.dumps({"format": version, **content}, indent=1).encode() + b"\n")


def read_json(path: Path, version: int = FORMAT) -> dict[str, Any]:
    with reading(path):
        return _current(path, json.loads(path.read_bytes()), version)


def write_lines(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    with replacing(path) as stream:
        stream.writelines(json.dumps({**row, "format": FORMAT}).encode() + b"\n" for row in rows)


def read_lines(path: Path) -> list[dict[str, Any]]:
    with reading(path):
        return [_current(path, json.loads(line)) for line in path.read_bytes().splitlines()]


def write_arrays(path: Path, arrays: Mapping[str, Any], version: int = FORMAT) -> None:
    with replacing(path) as stream:
        np.savez(stream, allow_pickle=False, format=version, **arrays)


def read_arrays(path: Path, remedy: str = "") -> dict[str, NDArray[Any]]:
    with reading(path, remedy), path.open("rb") as stream:
        return _current(path, dict(np.load(stream, allow_pickle=False)))


def check_format(path: Path, version: int, newest: int = FORMAT) -> None:
    if version > newest:
        raise SmgjaxError(
            f"{path} has format {version}, and this smgjax reads up to {newest}. Upgrade smgjax."
        )


def _current(path: Path, content: dict[str, Any], newest: int = FORMAT) -> dict[str, Any]:
    check_format(path, int(content["format"]), newest)
    return {key: value for key, value in content.items() if key != "format"}
