"""Keeps XLA's compiled programs between runs."""

import contextlib
import dataclasses
import glob
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from smgjax.cache import cache_folder

_MOST_BYTES = {"cpu": 2**28, "accelerator": 2**30}
_FAILURE = re.compile(r"Error \w+ persistent compilation cache entry for '([^']*)'")


def keep_compiled_programs() -> None:
    """Turns JAX's cache on, unless JAX has been told of another folder."""
    folder = cache_folder("xla")
    if jax.config.values["jax_compilation_cache_dir"] is None:
        with contextlib.suppress(OSError):  # A read-only home costs only time.
            folder.mkdir(parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.02)
            trim(folder, _MOST_BYTES["cpu" if jax.default_backend() == "cpu" else "accelerator"])
    is_ours = jax.config.values["jax_compilation_cache_dir"] == str(folder)
    if is_ours and not isinstance(warnings.showwarning, _EvictOnFailure):
        warnings.filterwarnings("always", _FAILURE.pattern)
        warnings.showwarning = _EvictOnFailure(folder, warnings.showwarning)


def trim(folder: Path, most_bytes: int) -> None:
    """Removes the files that were used longest ago, until the rest fit.

    JAX's own limit takes a file lock, and reads through the whole folder for each new program.
    """
    files = {path: path.stat() for path in folder.iterdir()}
    for path in sorted(files, key=lambda path: files[path].st_atime, reverse=True):
        most_bytes -= files[path].st_size
        if most_bytes < 0:
            path.unlink(missing_ok=True)


@dataclasses.dataclass(frozen=True)
class _EvictOnFailure:
    """Removes an entry when JAX warns that it cannot use it, and shows every other warning.

    JAX writes in place, so a kill or a full disk can leave half an entry, and it never replaces
    one. The warning is its only sign of that. It names a function, so all its entries go.
    """

    folder: Path
    show: Callable[..., None]

    def __call__(self, message: Warning | str, *where: Any, **more: Any) -> None:
        if failure := _FAILURE.match(str(message)):
            for path in self.folder.glob(f"{glob.escape(failure[1])}-*"):
                with contextlib.suppress(OSError):
                    path.unlink()
        else:
            self.show(message, *where, **more)
