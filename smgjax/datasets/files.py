"""Reads the files of a log into one table, so that its times and ids are understood as a whole."""

import contextlib
import dataclasses
import gzip
import os
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, cast

from smgjax.datasets import limits
from smgjax.datasets.config import DataConfig
from smgjax.datasets.delimited import stage_text
from smgjax.datasets.log import TEST, TRAIN, Log, NotALogError, some
from smgjax.datasets.rows import to_log
from smgjax.datasets.sources import Entry, Listing, Member, split_files
from smgjax.datasets.staging import Scratch, Staged, querying, scratch
from smgjax.datasets.typed import stage_feather, stage_json_lines, stage_parquet
from smgjax.datasets.workbooks import sheets
from smgjax.errors import SmgjaxError

__all__ = ["Entry", "read_entry", "read_paths", "read_published", "reading", "split_files"]

_DAMAGE = (OSError, EOFError, UnicodeError, NotImplementedError, zlib.error, zipfile.BadZipFile)
_UNREAD = (".xls", ".ods", ".npz", ".npy", ".pkl", ".tar", ".tgz", ".tar.gz", ".bz2", ".xz", ".zst")


def read_paths(patterns: Sequence[str | Path], config: DataConfig) -> Log:
    """The one log that these files, archives, folders and globs hold between them."""
    with contextlib.ExitStack() as archives:
        listing = Listing(archives)
        for pattern in map(str, patterns):
            with reading(pattern):
                listing.add_pattern(pattern)
        return _read(some(Path(each).name or str(each) for each in patterns), listing, config)


def read_entry(entry: Entry, config: DataConfig) -> Log:
    """The log in one file, archive or folder, which may itself lie in an archive."""
    with reading(entry), contextlib.ExitStack() as archives:
        listing = Listing(archives)
        listing.add(Member(entry, entry.name))
        return _read(entry.name, listing, config)


def read_published(paths: Sequence[Path], config: DataConfig) -> Log:
    """The files of a named data set: one log, or a training file and a test file."""
    with reading(paths[0].parent), contextlib.ExitStack() as archives:
        listing = Listing(archives)
        for path, part in zip(paths, [TRAIN, TEST] if len(paths) > 1 else [None], strict=True):
            listing.add(Member(path, path.name, part))
        listing.left_out.clear()
        return _read(paths[0].name, listing, config)


@contextlib.contextmanager
def reading(path: Entry | str) -> Iterator[None]:
    """Turns what a damaged file raises into a message."""
    try:
        yield
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or error
        raise SmgjaxError(f"Cannot read {path}: {cause}.") from None


def _read(source: str, listing: Listing, config: DataConfig) -> Log:
    members, notices = _distinct(listing.members), []
    if not members:
        raise SmgjaxError(f"{source} holds no data files.")
    if listing.left_out:
        notices.append(
            f"Not read: {some(listing.left_out, 100)}. --data may be repeated, or be a glob."
        )
    if len({each.part is None for each in members}) > 1:
        members = [dataclasses.replace(each, part=None) for each in members]
        notices.append("Only some of the files are named for a split, so all are read as one log.")
    members.sort(key=lambda member: member.part or 0)
    with scratch(source) as work:
        tables, strangers = _stage_all(work, members, config)
        notices += [f"Not read: {name}. {cause}" for name, cause in strangers.items()]
        return to_log(work, tables, config).noting(*notices)


def _distinct(members: list[Member]) -> list[Member]:
    """Each file once, however many patterns match it."""
    first: dict[str, Member] = {}
    for member in members:
        first.setdefault(os.path.realpath(str(member.entry)), member)
    return list(first.values())


def _stage_all(
    work: Scratch, members: Sequence[Member], config: DataConfig
) -> tuple[list[Staged], dict[str, NotALogError]]:
    """The tables that were staged, and why each of the others is no part of the log."""
    tables: list[Staged] = []
    firsts: dict[int | None, Staged] = {}
    strangers: list[tuple[Member, NotALogError]] = []
    for file in members:
        with reading(file.entry), querying(file.name):
            for member in _tables_in(work, file):
                try:
                    table = _stage(work, member, config)
                except NotALogError as error:
                    if not member.found:
                        raise
                    strangers.append((member, error))
                    continue
                _check_alike(firsts.setdefault(member.part, table), table, member.in_folder)
                tables.append(dataclasses.replace(table, part=member.part))
                if config.layout == "auto":  # Short lists, as a test file has, look like pairs.
                    config = dataclasses.replace(config, layout="lists" if table.lists else "pairs")
    for member, cause in strangers:
        if member.part not in firsts:
            raise cause
    return tables, {member.name: cause for member, cause in strangers}


def _check_alike(first: Staged, other: Staged, in_folder: bool) -> None:
    """A file with no header must have its columns where the others do."""
    if first.columns is None or other.columns is None:
        return
    if first.columns.named and other.columns.named:
        alike = not in_folder or first.columns.roles() == other.columns.roles()
    else:
        alike = first.columns.id_places() == other.columns.id_places()
        alike &= not in_folder or first.columns.width == other.columns.width
    if not alike:
        raise SmgjaxError(
            f"{first.source} and {other.source} have different columns: the one has "
            f"{first.columns.describe()}, and the other {other.columns.describe()}. Name the "
            "files that make up the log by repeating --data, or with a glob, and give each a "
            "header."
        )


def _tables_in(work: Scratch, member: Member) -> list[Member]:
    """The file itself or, for a workbook, its sheets."""
    file = member.entry
    size = file.stat().st_size if isinstance(file, Path) else file.root.getinfo(file.at).file_size
    limits.check_size(member.name, size=size)
    if not file.name.lower().endswith((".xlsx", ".xlsm")):
        return [member]
    saved = sheets(work, member.name, _on_disk(work, file))
    if not saved:
        raise SmgjaxError(f"{member.name} is empty.")
    if len(saved) == 1:
        return [dataclasses.replace(member, entry=path) for path in saved.values()]
    return [
        Member(path, f"{member.name} [{title}]", member.part, member.partitions, True, True)
        for title, path in saved.items()
    ]


def _stage(work: Scratch, member: Member, config: DataConfig) -> Staged:
    name = member.entry.name.lower()
    if name.endswith(_UNREAD):
        raise NotALogError(
            f"{member.name} is of a kind that is not read. Save it as CSV or Parquet."
        )
    if name.endswith((".parquet", ".pq")):
        return stage_parquet(work, member, _on_disk(work, member.entry), config)
    if name.endswith((".feather", ".arrow", ".ipc")):
        return stage_feather(work, member, _on_disk(work, member.entry), config)
    if work.folder in Path(str(member.entry)).parents:  # A sheet.
        config = dataclasses.replace(config, encoding="utf-8", separator="comma", quotes=True)
    with contextlib.ExitStack() as stack:
        stream: IO[bytes] = stack.enter_context(member.entry.open("rb"))
        if name.endswith(".gz"):
            stream = cast(IO[bytes], stack.enter_context(gzip.open(stream)))
        is_json = name.removesuffix(".gz").endswith((".jsonl", ".ndjson", ".json"))
        return (stage_json_lines if is_json else stage_text)(work, member, stream, config)


def _on_disk(work: Scratch, file: Entry) -> Path:
    if isinstance(file, Path):
        return file
    with file.open("rb") as stream, (path := work.new_file(file.suffix)).open("wb") as copy:
        shutil.copyfileobj(stream, copy)
    return path
