"""A race over frozen vectors, as a user runs it."""

import tempfile
from pathlib import Path
from typing import Any

import smgjax
from experiments.core.tables import markdown
from experiments.lecture import generated
from experiments.lecture.site import Site, read_cell
from experiments.racing.report import searches
from experiments.timing.apart import apart

_SMOKE = {"population": 4, "generations": 0, "finalists": 1, "seeds": 1, "epochs": 2}


def search(out: Path, settings: dict[str, Any]) -> dict[str, Any]:
    return {
        "result": smgjax.search(out=out, method="race", **settings).to_dict() | {"out": out.name}
    }


def on_a_million(site: Site) -> None:
    sizes = {"documents": 1_000_000, "queries": 2000, "width": 384}
    sizes = {"documents": 300, "queries": 40, "width": 8} if site.smoke else sizes

    def compute() -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as place:
            settings = apart(generated.write_vectors, Path(place), *sizes.values())
            del settings["peak_gb"]
            settings |= {**_SMOKE, "pool": 20, "folds": 1} if site.smoke else {}
            return sizes | apart(search, Path(place) / "run", settings)

    site.cell("million", compute)


def million_table(results: Path) -> str:
    if (cell := read_cell(results, "million")) is None:
        return markdown([])
    title = "{documents:,} documents of {width} dimensions, {queries:,} queries"
    return searches({title.format(**cell): cell})
