"""The lecture's models, and a race over frozen vectors.

    python -m experiments.retrieval --part=models   # every model, on NFCorpus and ML-100K
    python -m experiments.retrieval --part=folding  # how often another community's item is offered
    python -m experiments.retrieval --part=million  # a race over a million generated documents

The last is timed, and wants an idle machine. What has finished is kept.
"""

import sys
import tempfile
from pathlib import Path

from absl import app, flags

from experiments.core.cells import RESULTS, RUNS
from experiments.lecture import folding, models, searches
from experiments.lecture.site import Site
from smgjax import SmgjaxError

PARTS = {
    "models": (models.run, models.table),
    "folding": (folding.run, folding.table),
    "million": (searches.on_a_million, searches.million_table),
}


def run(part: str, site: Site) -> str:
    """Runs what is missing, and gives the part's table."""
    work, table = PARTS[part]
    work(site)
    return table(site.results)


def main(_: list[str]) -> None:
    given = flags.FLAGS
    smoke = Path(tempfile.mkdtemp(prefix="smgjax-smoke-")) if given.smoke else None
    places = (smoke, smoke) if smoke else (RESULTS, RUNS)
    names = ("query_vectors", "document_vectors")
    vectors = {name: given[name].value for name in names if given[name].value}
    try:
        print(run(given.part, Site(*places, vectors, given.models, given.smoke)))
    except SmgjaxError as error:
        sys.exit(f"retrieval: {error}")


if __name__ == "__main__":
    flags.DEFINE_enum("part", None, list(PARTS), "What to measure.", required=True)
    flags.DEFINE_string("query_vectors", None, "NFCorpus's. Default: all-MiniLM-L6-v2 gives them.")
    flags.DEFINE_string("document_vectors", None, "The same for its documents.")
    flags.DEFINE_list("models", [], "models: which rows, by their files' names. Default: all.")
    flags.DEFINE_bool("smoke", False, "A tiny run on generated data, in a temporary folder.")
    app.run(main)
