"""A log with the user's own embeddings and recommendations beside it."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from smgjax.datasets.config import DataConfig
from smgjax.datasets.dataset import Dataset
from smgjax.datasets.given import flags, lists
from smgjax.datasets.given.vectors import VectorsById, check_widths, read_vectors
from smgjax.datasets.lines import listed
from smgjax.datasets.log import Log
from smgjax.datasets.parts import TODAY, Vectors
from smgjax.errors import SmgjaxError


def with_given(dataset: Dataset, config: DataConfig, *, numbered: bool) -> Dataset:
    """Items that only these know of join the catalogue.

    Args:
        numbered: Whether vectors with no ids have those of a matrix's rows and columns.
    """
    if dataset.by_query:
        raise SmgjaxError(
            f"{config.asks_for_a_log()} is for a log. Queries take --query_vectors, "
            "--document_vectors and --trec_run."
        )

    def read(side: flags.Side | None) -> VectorsById | None:
        return side and read_vectors(side, config.encoding, numbered=numbered)

    models: Any = {n: (read(x.users), read(x.items)) for n, x in flags.of_a_log(config).items()}
    today = None if config.against_recommendations is None else lists.read_recommendations(config)
    named = {f"--item_vectors ({name})": items.ids for name, (_, items) in models.items()}
    named |= {} if today is None else {"--against_recommendations": today.item_ids.tolist()}
    for flag, ids in named.items():
        _places(flag, ids, dataset.item_ids, "item")
    dataset = _with_items(dataset, (each for ids in named.values() for each in ids))
    embeddings = {name: _aligned(name, u, v, dataset) for name, (u, v) in models.items()}
    dataset = dataclasses.replace(
        dataset,
        vectors=next((each for each in embeddings.values() if each.has_users), None),
        embeddings=embeddings,
        rankings={} if today is None else {TODAY: _matrix(today, dataset)},
    )
    skipped = [] if today is None else today.dropped.items()
    lost = [f"Of --against_recommendations, dropped: {n:,} ({why})." for why, n in skipped]
    return dataclasses.replace(dataset, notices=(*dataset.notices, *lost, *_notices(dataset)))


def _places(flag: str, ids: Sequence[str], known: Any, role: str) -> NDArray[np.intp]:
    """Each id's place in the log, or -1."""
    places = {name: place for place, name in enumerate(known.tolist())}
    found = np.array([places.get(each, -1) for each in ids], np.intp)
    if (found < 0).all():
        raise SmgjaxError(
            f"{flag} has no {role} of the log, such as {listed(places)}. Its {role}s are "
            f"{listed(ids)}."
        )
    return found


def _with_items(dataset: Dataset, ids: Iterable[str]) -> Dataset:
    """One that a filter has dropped stays out."""
    if not (new := sorted({*ids} - {*dataset.item_ids.tolist(), *dataset.filtered_items})):
        return dataset
    width = len(dataset.item_ids) + len(new)
    matrices: Any = {
        name: csr_array((own.data, own.indices, own.indptr), (own.shape[0], width))
        for name in ("train", "validation", "test", "unfiltered")
        if (own := getattr(dataset, name)) is not None
    }
    notice = f"Items that have no row, and can be recommended: {len(new):,} ({listed(new)})."
    return dataclasses.replace(
        dataset,
        item_ids=np.array([*dataset.item_ids.tolist(), *new], np.dtypes.StringDType()),
        notices=(*dataset.notices, notice),
        **matrices,
    )


def _aligned(name: str, users: VectorsById | None, items: VectorsById, data: Dataset) -> Vectors:
    def rows(given: VectorsById, known: Any, role: str) -> NDArray[np.float32]:
        places = _places(f"--{role}_vectors ({name})", given.ids, known, role)
        found = np.zeros((len(known), given.rows.shape[1]), np.float32)
        found[places[places >= 0]] = given.rows[places >= 0]
        return found

    of_items = rows(items, data.item_ids, "item")
    if users is None:
        return Vectors(of_items[:0], of_items)
    check_widths(("user", users), ("item", items))
    return Vectors(rows(users, data.user_ids, "user"), of_items)


def _matrix(today: Log, dataset: Dataset) -> csr_array:
    flag = "--against_recommendations"
    users = _places(flag, today.user_ids.tolist(), dataset.user_ids, "user")[today.users]
    items = _places(flag, today.item_ids.tolist(), dataset.item_ids, "item")[today.items]
    known = (users >= 0) & (items >= 0)
    return lists.list_matrix(users[known], items[known], dataset.train.shape)


def _notices(dataset: Dataset) -> Iterator[str]:
    has_rows = np.diff(dataset.train.indptr) > 0
    for name, vectors in dataset.embeddings.items():
        sides: Any = {"users": vectors.users.any(axis=1), "items": vectors.items.any(axis=1)}
        lacking = [f"{(~x).sum():,} of the {len(x):,} {n}" for n, x in sides.items() if not x.all()]
        if lacking:
            yield f"The model {name} has no vector for {' and '.join(lacking)}."
        if vectors.has_users and (later := int((sides["users"] & ~has_rows).sum())):
            yield (
                f"The model {name} has vectors for {later:,} users who have only held-out rows. "
                "If it learned from those rows, no comparison with it holds."
            )
    if dataset.has_given_model:
        yield (
            "Your model is taken to have learned from the training rows alone, as `smgjax data "
            "--out` writes them. So in a test, all others learn from just those too."
        )
