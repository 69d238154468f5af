"""A table of users' features, as a sparse matrix."""

import dataclasses
import functools
import glob
import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from smgjax.datasets import limits
from smgjax.datasets.columns import user_column
from smgjax.datasets.config import DataConfig
from smgjax.datasets.digests import digest_of
from smgjax.errors import SmgjaxError
from smgjax.inputs import MISSING, Schema, labels, to_matrix, to_number

MAX_FEATURES = 100_000

_IN_DOUBT = re.compile(r"-?[1-9]\d{0,2},\d{3}")


@dataclasses.dataclass(frozen=True, eq=False)
class Features:
    schema: Schema
    rows: csr_array

    @functools.cached_property
    def fingerprint(self) -> str:
        return digest_of(json.dumps(dataclasses.asdict(self.schema)), [self.rows])


def read_features(config: DataConfig, users: Sequence[str]) -> tuple[Features, list[str]]:
    """The features of those users, and notices. A column of numbers is dense, any other sparse."""
    from smgjax.datasets.lines import listed

    names, rows = _table(config)
    key = user_column(names, config)
    by_user: dict[str, dict[str, str]] = {}
    for row in rows:
        cells = {name: (cell or "").strip() for name, cell in zip(names, row, strict=True)}
        if (user := cells.pop(names[key])) and by_user.setdefault(user, cells) != cells:
            raise SmgjaxError(f"--user_features has two different rows for {user!r}.")
    own = [by_user.get(user, {}) for user in users]
    if not any(own):
        raise SmgjaxError(
            f"--user_features has no feature of any user, such as {listed(users)}. Its column "
            f"{names[key]!r} holds {listed(by_user) or 'nothing'}."
        )
    schema = _schema([name for name in names if name != names[key]], own)
    if not 0 < schema.width <= MAX_FEATURES:
        raise SmgjaxError(
            f"--user_features must have from 1 to {MAX_FEATURES:,} numbers and categories, not "
            f"{schema.width:,}."
        )
    kinds = {"numbers": schema.numbers, "categories": schema.categories}
    read_as = "; ".join(f"{kind} from {listed(each)}" for kind, each in kinds.items() if each)
    notices = [f"User features: {read_as}."]
    if lacking := sum(not each for each in own):
        notices.append(f"Users with no row in --user_features: {lacking:,}.")
    return Features(schema, to_matrix(map(schema.encode, own), schema.width)), notices


def _schema(names: Sequence[str], rows: Sequence[dict[str, str]]) -> Schema:
    numbers, categories, width = {}, {}, 0
    for name in names:
        cells = [cell for row in rows if (cell := row.get(name))]
        values = np.array([to_number(cell) for cell in cells if cell.casefold() not in MISSING])
        if len(values) and np.isfinite(values).all():
            if doubt := next(filter(_IN_DOUBT.fullmatch, cells), None):
                raise SmgjaxError(
                    f"In --user_features, the {name} {doubt!r} could have a decimal comma or "
                    "thousands. Write it with a decimal point, or with no comma."
                )
            numbers[name] = width, float(values.mean()), float(values.std() or 1)
            width += 1
        else:
            found = sorted({label for cell in cells for label in labels(cell)})
            categories[name] = {label: width + place for place, label in enumerate(found)}
            width += len(found)
    return Schema(numbers, categories)


def _table(config: DataConfig) -> tuple[list[str], list[tuple[Any, ...]]]:
    """The names of the columns, and every cell as text."""
    from smgjax.datasets.lines import numbered_lines, to_entry
    from smgjax.datasets.staging import scratch
    from smgjax.datasets.typed import with_index

    source: Any = config.user_features
    if hasattr(source, "columns"):
        if hasattr(source, "iloc"):
            source = with_index(source).astype(object)
            source = source.where(source.notna(), None)
        columns = [source[name].to_list() for name in source.columns]
        cells = ([None if x is None else str(x) for x in each] for each in columns)
        return list(map(str, source.columns)), list(zip(*cells, strict=True))
    path = to_entry(source, "user_features")
    with scratch(path.name) as work:
        if path.suffix.lower() in (".parquet", ".pq"):
            limits.check_size(path.name, size=path.stat().st_size)
            table = work.db.read_parquet(glob.escape(str(path)))
        else:
            with (text := work.folder / "features.csv").open("w", encoding="utf-8") as copy:
                copy.writelines(line + "\n" for _, line in numbered_lines(path, config.encoding))
            table = work.db.read_csv(str(text), header=True, all_varchar=True)
        return table.columns, table.select("COLUMNS(*)::VARCHAR").fetchall()
