"""The one way in: a name, a path, a frame or a matrix becomes a `Dataset`.

The readers are imported where they are used, so that `demo` does not wait for DuckDB.
"""

import dataclasses
import os
from pathlib import Path
from typing import Any

from scipy import sparse

from smgjax.datasets.assemble import assemble
from smgjax.datasets.config import DEFAULTS, DataConfig
from smgjax.datasets.dataset import Dataset
from smgjax.datasets.features import read_features
from smgjax.datasets.log import some
from smgjax.datasets.matrix import read_matrix
from smgjax.datasets.named import NAMED, locate
from smgjax.datasets.planted import planted
from smgjax.datasets.shop import shop_log
from smgjax.datasets.sources import matches
from smgjax.errors import SmgjaxError
from smgjax.settings import suggestion

NAMES = ("demo", "demo-shop", *NAMED)


def load(source: Any, config: DataConfig = DEFAULTS) -> Dataset:
    """Reads, filters and splits a source.

    Args:
        source: One of `NAMES`; the path of a file, an archive or a folder, a glob, or a list of
            those; a pandas or Polars frame; or a SciPy matrix of users × items. A `Dataset` is
            returned as it is.

    Raises:
        SmgjaxError: The source cannot be found, is in doubt, or has a bad row.
    """
    if isinstance(source, Dataset):
        return source
    dataset = _read(source, config)
    if config.asks_for_a_log():
        from smgjax.datasets.given.logs import with_given

        dataset = with_given(dataset, config, numbered=sparse.issparse(source))
    if config.user_features is None:
        return dataset
    features, notices = read_features(config, dataset.user_ids.tolist())
    return dataclasses.replace(dataset, features=features, notices=(*dataset.notices, *notices))


def paths_of(source: Any) -> list[str]:
    """The names or paths that a source consists of. One that is in memory has none."""
    several = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(each, str | os.PathLike) for each in several):
        return []
    return list(dict.fromkeys(map(os.fsdecode, several)))


def is_name(source: str, folder: Path = Path()) -> bool:
    """A name wins over a path, but for the one that calls and runs of format 1 meant as a path."""
    return source in NAMES and not (source == "demo-shop" and (folder / source).exists())


def _read(source: Any, config: DataConfig) -> Dataset:
    if paths := paths_of(source):
        if len(paths) == 1 and not isinstance(source, os.PathLike) and is_name(paths[0].lower()):
            return _named(paths[0].lower(), config)
        return _at_paths(paths, config)
    if sparse.issparse(source):
        _refuse_retrieval("A matrix", config)
        _refuse_keep("A matrix", config)
        return assemble("matrix", read_matrix(source, config), config)
    if _is_frame(source):
        from smgjax.datasets.typed import read_frame

        if config.asks_for_retrieval():
            from smgjax.datasets.retrieval.load import as_judgements, from_log

            return from_log("frame", read_frame(source, as_judgements(config)), config, {})
        return assemble("frame", read_frame(source, config), config)
    raise SmgjaxError(
        "Data must be a name, one or more paths, a pandas or Polars frame, or a SciPy sparse "
        f"matrix, not {type(source).__name__}."
    )


def _named(name: str, config: DataConfig) -> Dataset:
    if name == "nfcorpus":
        from smgjax.datasets.retrieval.load import from_path

        (found,) = locate(name, config.data_dir)
        return from_path(name, found if found.suffix == ".zip" else found.parent, config)
    _refuse_retrieval(name, config)
    if name == "demo":
        _refuse_keep(name, config)
        return dataclasses.replace(planted(config=config), name="demo")
    if name == "demo-shop":
        _refuse_keep(name, config)
        return assemble(name, shop_log(), config, synthetic=True)
    from smgjax.datasets.files import read_published

    return assemble(name, read_published(locate(name, config.data_dir), config), config)


def _at_paths(sources: list[str], config: DataConfig) -> Dataset:
    from smgjax.datasets.files import read_paths
    from smgjax.datasets.retrieval.load import as_judgements, from_log, from_path, holds_judgements

    paths = [_existing(each, alone=len(sources) == 1) for each in sources]
    name = some((Path(each).absolute().name for each in paths), 2)
    if len(paths) == 1 and os.path.exists(paths[0]):  # noqa: PTH110
        path = Path(paths[0])
        if config.asks_for_retrieval() or (config.layout == "auto" and holds_judgements(path)):
            return from_path(name, path, config)
    if config.asks_for_retrieval():
        return from_log(name, read_paths(paths, as_judgements(config)), config, {})
    return assemble(name, read_paths(paths, config), config)


def _existing(source: str, *, alone: bool) -> str:
    """A path that is there, or a glob that matches one."""
    path = os.path.expanduser(source)  # noqa: PTH111  Path raises on a name like ~draft.csv.
    if os.path.exists(path) or matches(path):  # noqa: PTH110  And on one that is too long.
        return path
    if any(each in source for each in "*?["):
        raise SmgjaxError(f"No file matches {source!r}.")
    if not alone:
        raise SmgjaxError(
            f"{source!r} is not a file or a folder, as each of several --data must be."
        )
    raise SmgjaxError(
        f"{source!r} is not a file, a folder or one of: {', '.join(NAMES)}."
        f"{suggestion(source, NAMES)}"
    )


def _refuse_keep(name: str, config: DataConfig) -> None:
    if config.keep:
        raise SmgjaxError(f"{name} has no columns for --keep.")


def _refuse_retrieval(name: str, config: DataConfig) -> None:
    if flag := config.asks_for_retrieval():
        raise SmgjaxError(f"{name} is a log of users and items, and {flag} is for queries.")


def _is_frame(source: Any) -> bool:
    """Whether it is a frame or of a subclass of one, without importing either library."""
    kinds = {(kind.__module__.split(".")[0], kind.__name__) for kind in type(source).__mro__}
    return bool(kinds & {("pandas", "DataFrame"), ("polars", "DataFrame"), ("polars", "LazyFrame")})
