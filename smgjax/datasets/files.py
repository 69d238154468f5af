"""Reads a path: one file, a zip archive, or a folder that may hold a ready-made split."""

import contextlib
import dataclasses
import gzip
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, cast

from smgjax.datasets import limits
from smgjax.datasets.config import DataConfig
from smgjax.datasets.delimited import stage_text
from smgjax.datasets.log import TEST, TRAIN, VALIDATION, Log, join
from smgjax.datasets.rows import to_log
from smgjax.datasets.staging import Scratch, Staged, scratch
from smgjax.datasets.typed import stage_parquet
from smgjax.errors import SmgjaxError

Entry = Path | zipfile.Path

_PART_NAMES = {
    TRAIN: r"(.*[-_. ])?train(ing)?([-_. ].*)?|data1\.txt",
    VALIDATION: r"(.*[-_. ])?(val|valid|validation|dev)([-_. ].*)?",
    TEST: r"(.*[-_. ])?test(ing)?([-_. ].*)?|test1\.txt",
}
_LOG_NAMES = r"(ratings|interactions)\..*|u\.data|user_artists\.dat|.*\.inter"
_NOT_DATA = r"[._].*|(.*_)?(readme|licen[cs]e).*|.*\.(md|py|json|npz|npy|pdf|negative)"
_DAMAGE = (OSError, EOFError, UnicodeError, NotImplementedError, zlib.error, zipfile.BadZipFile)
_UNREAD = (
    ".xlsx",
    ".xls",
    ".ods",
    ".npz",
    ".npy",
    ".pkl",
    ".tar",
    ".tgz",
    ".tar.gz",
    ".bz2",
    ".xz",
)


def read_path(path: Path, config: DataConfig) -> Log:
    """The log in a file, an archive or a folder."""
    with reading(path):
        return read_entry(path, config)


def read_published(paths: Sequence[Path], config: DataConfig) -> Log:
    """The files of a named data set: one log, or a training file and a test file."""
    if len(paths) == 1:
        return read_path(paths[0], config)
    with reading(paths[0].parent):
        return _read_split(dict(zip((TRAIN, TEST), paths, strict=True)), config)


@contextlib.contextmanager
def reading(path: Entry) -> Iterator[None]:
    """Turns what a damaged file raises into a message."""
    try:
        yield
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or error
        raise SmgjaxError(f"Cannot read {path}: {cause}.") from None


def read_entry(entry: Entry, config: DataConfig) -> Log:
    if entry.is_dir():
        return _read_folder(entry, config)
    if not _named(r".*\.zip", entry):
        return _read_file(entry, config)
    if not isinstance(entry, Path):
        raise SmgjaxError(f"{entry.name} is an archive inside an archive. Unpack it first.")
    with zipfile.ZipFile(entry) as archive:
        if any(member.flag_bits & 1 for member in archive.infolist()):
            raise SmgjaxError(f"{entry.name} has a password. Unpack it first.")
        return _read_folder(zipfile.Path(archive), config)


def _read_folder(folder: Entry, config: DataConfig) -> Log:
    entries = sorted(
        (entry for entry in folder.iterdir() if not _named(_NOT_DATA, entry)),
        key=lambda entry: entry.name,
    )
    if len(entries) == 1:
        return read_entry(entries[0], config)
    parts = {
        part: [entry for entry in entries if _named(pattern, entry)]
        for part, pattern in _PART_NAMES.items()
    }
    if len(parts[TRAIN]) == len(parts[TEST]) == 1 and len(parts[VALIDATION]) <= 1:
        return _read_split({part: found[0] for part, found in parts.items() if found}, config)
    if not parts[TRAIN]:
        if len(logs := [entry for entry in entries if _named(_LOG_NAMES, entry)]) == 1:
            return read_entry(logs[0], config)
        shards = [e for e in entries if isinstance(e, Path) and _named(r"part.*\.parquet", e)]
        if shards and shards == entries:
            with scratch(folder.name) as work:
                return to_log(work, stage_parquet(work, folder.name, shards, config), config)
    names = ", ".join(entry.name for entry in entries[:12]) or "no data files"
    raise SmgjaxError(
        f"{folder} must hold one log, or one file each named train and test, and at most one "
        f"named validation. It holds {names}{', ...' if len(entries) > 12 else ''}."
    )


def split_files(folder: Entry) -> dict[int, Entry]:
    """The files of a folder that are named for a part."""
    entries: list[Entry] = [*folder.iterdir()]
    entries.sort(key=lambda entry: entry.name)
    found = {}
    for part, pattern in _PART_NAMES.items():
        own = [each for each in entries if _named(pattern, each) and not _named(_NOT_DATA, each)]
        if len(own) > 1:
            raise SmgjaxError(f"{folder} holds both {own[0].name} and {own[1].name}. Keep one.")
        if own:
            found[part] = own[0]
    return found


def _named(pattern: str, entry: Entry) -> bool:
    return re.fullmatch(pattern, entry.name, re.IGNORECASE) is not None


def _read_split(files: dict[int, Entry], config: DataConfig) -> Log:
    logs = []
    for entry in files.values():
        logs.append(read_entry(entry, config))
        # Held-out lists are short, and often all of one length: the training file tells.
        config = dataclasses.replace(config, layout="lists" if logs[0].lists else "pairs")
    limits.check_size("The split", rows=sum(map(len, logs)))
    return join(logs, list(files))


def _read_file(file: Entry, config: DataConfig) -> Log:
    if file.name.lower().endswith(_UNREAD):
        raise SmgjaxError(f"{file.name} is of a kind that is not read. Save it as CSV or Parquet.")
    size = file.stat().st_size if isinstance(file, Path) else file.root.getinfo(file.at).file_size
    limits.check_size(file.name, size=size)
    with scratch(file.name) as work:
        return to_log(work, _stage(work, file, config), config)


def _stage(work: Scratch, file: Entry, config: DataConfig) -> Staged:
    with contextlib.ExitStack() as stack:
        stream: IO[bytes] = stack.enter_context(file.open("rb"))
        if _named(r".*\.(parquet|pq)", file):
            return stage_parquet(work, file.name, _on_disk(work, file, stream), config)
        if _named(r".*\.gz", file):
            stream = cast(IO[bytes], stack.enter_context(gzip.open(stream)))
        return stage_text(work, file.name, stream, config)


def _on_disk(work: Scratch, file: Entry, stream: IO[bytes]) -> Sequence[Path]:
    if isinstance(file, Path):
        return [file]
    with (path := work.folder / "member.parquet").open("wb") as copy:
        shutil.copyfileobj(stream, copy)
    return [path]
