"""Ranked lists that were made elsewhere: TREC runs, and today's recommendations.

As a matrix of users × items, a list has a positive value for each of its items, the best highest.
"""

import collections
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from smgjax.datasets.config import DataConfig
from smgjax.datasets.files import Entry, read_paths
from smgjax.datasets.lines import listed, numbered_lines, to_entry
from smgjax.datasets.log import Log, NotALogError
from smgjax.datasets.typed import read_frame
from smgjax.errors import SmgjaxError
from smgjax.inputs import run_values, to_matrix, to_number
from smgjax.settings import to_path

_RANKS, _SCORES = "rank position", "score prediction predictedscore rating"
_NEEDED = "--against_recommendations needs a header with user, item, and rank or score."


class _OfLists(DataConfig):
    def usual_names(self) -> dict[str, tuple[str, ...]]:
        return {"rating": (_RANKS, _SCORES)}


def read_run(entry: Entry, encoding: str) -> dict[str, dict[str, float]]:
    """Each query's documents with their scores, the highest first."""
    scored = collections.defaultdict(list)
    for number, line in numbered_lines(entry, encoding):
        cells = line.split()
        if len(cells) != 6 or not math.isfinite(score := to_number(cells[4])):
            raise SmgjaxError(
                f"Line {number} of {entry.name} is not of a TREC run: QUERY Q0 DOCUMENT RANK SCORE "
                "TAG."
            )
        scored[cells[0]].append((-score, cells[2]))
    run: dict[str, dict[str, float]] = {query: {} for query in scored}
    for query, own in scored.items():
        for lowered, document in sorted(own):
            run[query].setdefault(document, -lowered)
    return run


def run_matrix(
    path: Any, queries: Sequence[str], documents: Mapping[str, int], config: DataConfig
) -> tuple[csr_array, list[str]]:
    """A `--trec_run`, and notices."""
    run, notices = read_run(to_entry(path, "trec_run"), config.encoding), []
    lists = [run.get(each, {}) for each in queries]
    if not any(lists):
        raise SmgjaxError(
            f"--trec_run={path} has no judged query, such as {listed(queries)}. It has "
            f"{listed(run) or 'none'}."
        )
    if unknown := sorted({name for own in lists for name in own} - documents.keys()):
        line = f"--trec_run={path} has documents outside the collection: {listed(unknown)}."
        if not config.skip_bad_rows:
            raise SmgjaxError(f"{line} --skip_bad_rows leaves them out.")
        notices.append(f"{line} They are left out.")
    if lacking := sum(not each for each in lists):
        notices.append(
            f"--trec_run={path} has no line for {lacking:,} of the {len(queries):,} judged "
            "queries. It needs the validation queries to get a weight, and the test queries to "
            "be tested."
        )
    rows = (run_values(own, documents) for own in lists)
    return to_matrix(rows, len(documents)), notices


def read_recommendations(config: DataConfig) -> Log:
    """Its rows are by user, and then the best first. Ties keep the order of the file."""
    given: Any = config.against_recommendations
    reading = _OfLists(layout="qrels", encoding=config.encoding, skip_bad_rows=config.skip_bad_rows)
    try:
        if hasattr(given, "columns"):
            log = read_frame(given, reading)
        else:
            if not (path := to_path(given, "--against_recommendations")).exists():
                raise SmgjaxError(f"--against_recommendations={given} is not a file.")
            log = read_paths([path], reading)
    except NotALogError as error:
        raise SmgjaxError(f"{_NEEDED} {str(error).partition(' Name it')[0]}") from None
    if log.ratings is None or log.rated_by not in f"{_RANKS} {_SCORES}".split():
        raise SmgjaxError(_NEEDED)
    if not len(log):
        raise SmgjaxError("--against_recommendations has no row with a user and an item.")
    keys = log.ratings if log.rated_by in _RANKS.split() else -log.ratings
    return log.take(np.lexsort((keys, log.users)))


def list_matrix(
    users: NDArray[np.integer], items: NDArray[np.integer], shape: tuple[int, int]
) -> csr_array:
    """From rows in which each user's are together and the best first: 1 over each item's rank."""
    rows = np.sort(np.unique(users.astype(np.int64) * shape[1] + items, return_index=True)[1])
    users, items = users[rows], items[rows]
    starts = np.flatnonzero(np.diff(users, prepend=-1))
    ranks = 1 + np.arange(len(users)) - np.repeat(starts, np.diff(starts, append=len(users)))
    return csr_array((np.float32(1 / ranks), (users, items)), shape).sorted_indices()
