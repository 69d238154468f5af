"""Which files make up a log: those that paths, globs, folders and zip archives stand for."""

import contextlib
import dataclasses
import glob
import os
import re
import urllib.parse
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from smgjax.datasets import limits
from smgjax.datasets.log import TEST, TRAIN, VALIDATION
from smgjax.errors import SmgjaxError

Entry = Path | zipfile.Path

_PART_NAMES = {
    TRAIN: r"(.*[-_. ])?train(ing)?([-_. ].*)?|data1\.txt",
    VALIDATION: r"(.*[-_. ])?(val|valid|validation|dev)([-_. ].*)?",
    TEST: r"(.*[-_. ])?test(ing)?([-_. ].*)?|test1\.txt",
}
_USUAL_LOG = r"(ratings|interactions)\..*|u\.data|user_artists\.dat|.*\.inter"
_ITS_SIBLINGS = r"(.*[-_. ])?(ratings|interactions)([^a-z].*)?"
_NOT_DATA = r"[._].*|~\$.*|(.*_)?(readme|licen[cs]e).*|.*\.(md|py|ipynb|pdf|crc)"
_A_TABLE = r"[^.~].*\.(csv|tsv|dat|parquet|feather|jsonl|xlsx)(\.gz)?"
_RARELY_A_LOG = r".*\.(json|npz|npy|negative)"


@dataclasses.dataclass(frozen=True)
class Member:
    """A file of a log.

    Attributes:
        name: Its path below the folder or the glob that it was found by.
        part: TRAIN, VALIDATION or TEST, in a ready-made split.
        partitions: The columns that its folders spell out, as in `date=2024-03-01/`.
        found: Whether it was found and not named, and so may prove to be no part of the log.
        in_folder: Whether nothing but its folder says that it belongs, so that it must be like the
            others.
    """

    entry: Entry
    name: str
    part: int | None = None
    partitions: Mapping[str, str] = dataclasses.field(default_factory=dict)
    found: bool = False
    in_folder: bool = False


@dataclasses.dataclass
class Listing:
    """The files to read, and the names of those beside them that are not read.

    Attributes:
        archives: Keeps the archives open that members lie in.
    """

    archives: contextlib.ExitStack
    members: list[Member] = dataclasses.field(default_factory=list)
    left_out: list[str] = dataclasses.field(default_factory=list)

    def add_pattern(self, pattern: str) -> None:
        """A path or, if there is none by that name, a glob."""
        if os.path.exists(pattern):  # noqa: PTH110  Never raises.
            return self.add(Member(Path(pattern), Path(pattern).name))
        paths = [Path(each) for each in matches(pattern)]
        fixed = [re.search(r"[*?[]", each) is None for each in Path(pattern).parts].index(False)
        for path in sorted(paths, key=lambda path: _in_order(str(path))):
            below = path.parts[fixed:]
            # With **, a folder's files are matched in their own right.
            if not _is_clutter(path) and not ("**" in pattern and path.is_dir()):
                self.add(Member(path, "/".join(below), None, _partitions(below[:-1]), found=True))

    def add(self, member: Member) -> None:
        """A file, or the files in a folder or an archive."""
        entry = member.entry
        if entry.is_dir():
            partitions = {**member.partitions, **_partitions([entry.name] * member.found)}
            self._add_folder(dataclasses.replace(member, partitions=partitions))
        elif _named(r".*\.zip", entry):
            self._add_folder(dataclasses.replace(member, entry=self._opened(entry)))
        else:
            self.members.append(member)
            limits.check_size("The log", files=len(self.members))

    def _opened(self, entry: Entry) -> zipfile.Path:
        if not isinstance(entry, Path):
            raise SmgjaxError(f"{entry.name} is an archive inside an archive. Unpack it first.")
        archive = self.archives.enter_context(zipfile.ZipFile(entry))
        if any(member.flag_bits & 1 for member in archive.infolist()):
            raise SmgjaxError(f"{entry.name} has a password. Unpack it first.")
        return zipfile.Path(archive)

    def _add_folder(self, folder: Member) -> None:
        entries = [each for each in _children(folder.entry) if not _is_clutter(each)]
        if not entries and not folder.found:
            raise SmgjaxError(f"{folder.entry} holds no data files.")
        likely = [each for each in entries if not _named(_NOT_DATA, each)] or entries
        chosen = _chosen(folder.entry, likely, may_split=folder.part is None)
        for entry in entries:
            name = f"{folder.name}/{entry.name}" if folder.found else entry.name
            if entry.name not in chosen:
                self.left_out.append(name + "/" * entry.is_dir())
                continue
            part = chosen[entry.name] if folder.part is None else folder.part
            self.add(Member(entry, name, part, folder.partitions, found=True, in_folder=True))


def matches(pattern: str) -> list[str]:
    return glob.glob(pattern, recursive=True)  # noqa: PTH207  Path takes no absolute pattern.


def named_for_parts(folder: Entry) -> dict[int, list[Entry]]:
    return _by_part([e for e in _children(folder) if not _named(f"{_NOT_DATA}|{_RARELY_A_LOG}", e)])


def split_files(folder: Entry) -> dict[int, Entry]:
    """The files of a folder that are named for a part, of which each part has one at most."""
    found = {}
    for part, own in named_for_parts(folder).items():
        if len(own) > 1:
            raise SmgjaxError(f"{folder} holds both {own[0].name} and {own[1].name}. Keep one.")
        found[part] = own[0]
    return found


def _chosen(folder: Entry, entries: list[Entry], *, may_split: bool) -> dict[str, int | None]:
    """By name, the entries that make up a folder's log, each with its part if it has one."""
    entries = [each for each in entries if not _named(_RARELY_A_LOG, each)] or entries
    parts = _by_part(entries) if may_split and len(entries) > 1 else {}
    named = {each.name: part for part, own in parts.items() for each in own}
    usual = [each for each in entries if _named(_USUAL_LOG, each)]
    if TRAIN in parts or (parts and not usual):
        if {TRAIN, TEST} <= set(parts) and len(named) == sum(map(len, parts.values())):
            return dict(named)
        raise SmgjaxError(
            f"{folder} holds {', '.join(list(named)[:12])}. A split has files named train, test "
            "and optionally validation. To read files as one log, name them with a glob."
        )
    if usual:
        entries = [each for each in entries if _named(f"{_USUAL_LOG}|{_ITS_SIBLINGS}", each)]
    return dict.fromkeys(each.name for each in [e for e in entries if not e.is_dir()] or entries)


def _is_clutter(entry: Entry) -> bool:
    """Whether it may be passed over in silence, as a README may and `licences.csv` may not."""
    return _named(_NOT_DATA, entry) and not _named(_A_TABLE, entry)


def _by_part(entries: Sequence[Entry]) -> dict[int, list[Entry]]:
    parts = {part: [e for e in entries if _named(name, e)] for part, name in _PART_NAMES.items()}
    return {part: own for part, own in parts.items() if own}


def _children(folder: Entry) -> list[Entry]:
    entries: Iterator[Entry] = folder.iterdir()
    return sorted(entries, key=lambda entry: _in_order(entry.name))


def _in_order(name: str) -> list[str]:
    """Sorts part-2 before part-10."""
    return [each.zfill(20) if each.isdecimal() else each for each in re.split(r"(\d+)", name)]


def _partitions(folders: Sequence[str]) -> dict[str, str]:
    pairs = (urllib.parse.unquote(each).split("=", 1) for each in folders if "=" in each)
    return {key: "" if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def _named(pattern: str, entry: Entry) -> bool:
    return re.fullmatch(pattern, entry.name, re.IGNORECASE | re.DOTALL) is not None
