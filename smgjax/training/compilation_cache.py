"""Keeps XLA's compiled programs between runs."""

import contextlib
import dataclasses
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from smgjax.cache import cache_folder

_MOST_BYTES = {"cpu": 2**26, "accelerator": 2**30}
"""JAX reads through the whole cache for each program that it adds, and a CPU's are small."""
_FAILURE = re.compile(r"Error (reading|writing) persistent compilation cache entry")


def keep_compiled_programs() -> None:
    """Turns JAX's cache on, unless JAX has been told of another folder."""
    folder = cache_folder("compiled")
    if jax.config.values["jax_compilation_cache_dir"] is None:
        with contextlib.suppress(OSError):  # A read-only home costs only time.
            folder.mkdir(parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(folder))
            kind = "cpu" if jax.default_backend() == "cpu" else "accelerator"
            jax.config.update("jax_compilation_cache_max_size", _MOST_BYTES[kind])
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.02)
    is_ours = jax.config.values["jax_compilation_cache_dir"] == str(folder)
    if is_ours and not isinstance(warnings.showwarning, _EmptyOnFailure):
        warnings.filterwarnings("always", _FAILURE.pattern)
        warnings.showwarning = _EmptyOnFailure(folder, warnings.showwarning)


@dataclasses.dataclass(frozen=True)
class _EmptyOnFailure:
    """Empties the cache when JAX warns that it cannot use it, and shows every other warning.

    JAX writes in place, so a kill or a full disk can leave half an entry. It never replaces one,
    and this warning, which does not name the file, is its only sign of the damage.
    """

    folder: Path
    show: Callable[..., None]

    def __call__(self, message: Warning | str, *where: Any, **more: Any) -> None:
        if not _FAILURE.match(str(message)):
            self.show(message, *where, **more)
            return
        for path in self.folder.glob("*"):
            with contextlib.suppress(OSError):
                path.unlink()
