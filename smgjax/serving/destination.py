"""An export's folder. Its files are written and checked aside, and only then put in place."""

import contextlib
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from smgjax.errors import SmgjaxError
from smgjax.runs import files

EXPORT_FORMAT = 1
MANIFEST = "export.json"
_ASIDE = ".smgjax-export"


def write_manifest(place: Path, content: Mapping[str, Any]) -> None:
    """Adds to what the manifest says."""
    earlier = (
        files.read_json(place / MANIFEST, EXPORT_FORMAT) if (place / MANIFEST).exists() else {}
    )
    files.write_json(place / MANIFEST, earlier | dict(content), EXPORT_FORMAT)


def file_names(place: Path) -> tuple[str, ...]:
    return tuple(sorted(each.name for each in place.iterdir() if each.is_file()))


@contextlib.contextmanager
def staging(out: Path, to: str) -> Iterator[Path]:
    """An empty folder, whose files then replace those of an earlier export of the same kind."""
    with files.writing(out):
        renews = (out / MANIFEST).exists()
        if renews and (earlier := files.read_json(out / MANIFEST, EXPORT_FORMAT).get("to")) != to:
            raise _occupied(out, f"an export to {earlier}")
        is_new = not out.exists()
        try:
            with _aside(out) as place:
                yield place
                # The manifest goes first, so that a folder left half renewed can be renewed again.
                names = sorted(file_names(place), key=lambda each: each != MANIFEST)
                if not renews and (taken := [each for each in names if (out / each).exists()]):
                    raise _occupied(out, f"a {taken[0]} that is not an export's")
                for each in names:
                    (place / each).replace(out / each)
        finally:
            if is_new and out.exists() and not any(out.iterdir()):
                out.rmdir()


@contextlib.contextmanager
def _aside(out: Path) -> Iterator[Path]:
    """An empty folder inside `out`, in the place of any that a killed export left."""
    place = out / _ASIDE / "files"
    with files.locked(place.parent, f"Another export is writing to {out}. Choose another --out."):
        try:
            shutil.rmtree(place, ignore_errors=True)
            place.mkdir()
            yield place
        finally:
            shutil.rmtree(place.parent, ignore_errors=True)


def _occupied(out: Path, what: str) -> SmgjaxError:
    return SmgjaxError(f"{out} holds {what}. Nothing was changed. Choose another --out.")
