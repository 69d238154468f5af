"""Reading a TREC run."""

import collections
import math

from smgjax.datasets.files import Entry
from smgjax.datasets.lines import numbered_lines
from smgjax.errors import SmgjaxError
from smgjax.inputs import to_number


def read_run(entry: Entry, encoding: str) -> dict[str, list[str]]:
    """Each query's documents, the highest score first."""
    scored = collections.defaultdict(list)
    for number, line in numbered_lines(entry, encoding):
        cells = line.split()
        if len(cells) != 6 or not math.isfinite(score := to_number(cells[4])):
            raise SmgjaxError(
                f"Line {number} of {entry.name} is not of a TREC run: QUERY Q0 DOCUMENT RANK SCORE "
                "TAG."
            )
        scored[cells[0]].append((-score, cells[2]))
    return {query: [name for _, name in sorted(each)] for query, each in scored.items()}
