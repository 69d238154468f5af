"""`smgjax recommend`."""

import collections
import dataclasses
import os
from collections.abc import Iterator
from typing import Any

from smgjax.commands.inputs import start_jax
from smgjax.errors import SmgjaxError
from smgjax.progress import Progress
from smgjax.runs import files
from smgjax.serving.config import OpenConfig, RecommendConfig
from smgjax.serving.filters import allowed_items
from smgjax.serving.ids import ids_in
from smgjax.serving.newcomers import answers
from smgjax.serving.recommending import recommendations
from smgjax.serving.results import Recommendation, RecommendResult
from smgjax.serving.served import open_model
from smgjax.serving.tables import writer_for
from smgjax.settings import distribute, to_path
from smgjax.training.config import ComputeConfig

MOST_HELD = 2_000_000
"""The most items that a result holds. Any number can go to a file."""


def recommend(run: str | os.PathLike[str], **settings: Any) -> RecommendResult:
    """The best items for users, for a basket or for an item's page, or a query's documents.

    Args:
        run: The folder of a `fit` or of a search.
        **settings: The flags of `smgjax recommend`. `users`, `history`, `similar_to`, `only` and
            `exclude` may also be lists of ids, which are then taken exactly as they are.
    """
    config, opening = distribute(settings, RecommendConfig, OpenConfig)
    path = None if config.out is None else to_path(config.out, "--out")
    write = path and writer_for(path)
    start_jax(ComputeConfig())
    served = open_model(run, opening)
    if config.radius is not None and not served.saved.inputs.binary:
        raise SmgjaxError("--radius looks up binary codes, which only --encoder=hashing gives.")
    served = dataclasses.replace(served, radius=config.radius)
    users = [] if config.is_new else served.saved.user_ids.tolist()
    users = users if config.users is None else ids_in(config.users, users, "users")
    noted, counts = Progress(False, list(served.notices)), collections.Counter[str]()
    allowed = allowed_items(config, served.saved.item_ids.tolist(), noted.notice)

    def counted() -> Iterator[Recommendation]:
        known = recommendations(served, users, config.k, allowed, noted.notice)
        for each in answers(served, config, allowed, noted.notice) if config.is_new else known:
            counts[each.status] += 1
            yield each

    if path and write:
        with files.writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        write(path, counted(), noted.notice)
    elif (size := len(users) * min(config.k, len(served.saved.item_ids))) > MOST_HELD:
        raise SmgjaxError(
            f"{size:,} recommendations are too many to show. Name some --users, or write them to "
            "a file with --out=FILE.csv or --out=FILE.parquet."
        )
    found = () if path else tuple(counted())
    metric, notices = served.printed, tuple(noted.notices)
    return RecommendResult(found, dict(counts), metric, served.route, notices, config.out)
