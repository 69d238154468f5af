"""Writes the docs' tables again from the result files, and the paper's tables and figures too.

    python -m experiments.publish

A page asks for a table with two lines of their own, and whatever stands between them is replaced:

    <!-- table: NAME -->
    <!-- end -->
"""

import functools
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from absl import app

from experiments import (
    claims,
    deadlines,
    figure1b,
    figure3,
    given,
    loading,
    recipe,
    reference,
    retrieval,
    serving,
    table2,
    table3,
    table4,
    table5,
    tuned,
)
from experiments.blending import report as blending
from experiments.core import files
from experiments.core.cells import RESULTS, ROOT
from experiments.racing import report as racing
from experiments.timing import report
from smgjax import SmgjaxError

PAPER = [each.EXPERIMENT for each in (table2, table3, table4, table5, figure1b, figure3)]

_RESULTS = "{results}/"
"""Stands for the way from a page to the folder of results, in the link to a figure."""

Tables = Mapping[str, Callable[[Path], str]]

TABLES: Tables = {
    **{each.name: functools.partial(each.markdown, figures_at=_RESULTS) for each in PAPER},
    "claims": claims.table,
    "tuned": tuned.table,
    "speed": report.candidates,
    "speed-routes": report.routes,
    "speed-seeds": report.seeds,
    "speed-gpu": report.gpu,
    "speed-search": report.search,
    "speed-memory": report.memory,
    **{f"blend-{name}": table for name, table in blending.TABLES.items()},
    "blend-irspack": functools.partial(blending.against_irspack, figures_at=_RESULTS),
    **{f"given-{name}": table for name, (_, table) in given.PARTS.items()},
    **{f"serving-{name}": table for name, table in serving.TABLES.items()},
    "deadlines": deadlines.table,
    "recipe": recipe.table,
    "loading": loading.table,
    "race-proxy": racing.proxy,
    "race-contest": functools.partial(racing.contest, figures_at=_RESULTS),
    "race-default": racing.default,
    "race-calibration": racing.calibration,
    "race-fitness": racing.fitness,
    **{f"retrieval-{name}": table for name, (_, table) in retrieval.PARTS.items()},
    **{f"reference-{name}": part for name, part in reference.PARTS.items()},
}
"""Each takes the folder of results, and gives Markdown."""

_OPENING = re.compile(r"^<!-- *table:", re.M)
_REGION = re.compile(r"^<!-- table: (\S+) -->\n(?:(?!^<!-- *table:).)*?^<!-- end -->$", re.M | re.S)


def pages(root: Path) -> list[Path]:
    return [*root.glob("README.md"), *sorted(root.glob("docs/*.md"))]


def changes(root: Path = ROOT, tables: Tables = TABLES) -> dict[Path, str]:
    """The pages that differ from the result files, each as it should be."""
    results = RESULTS.relative_to(ROOT)
    changed = {}
    for page in pages(root):
        way = "../" * (page.parent != root) + f"{results.as_posix()}/"

        def fill(region: re.Match[str], way: str = way) -> str:
            if region[1] not in tables:
                raise SmgjaxError(f"Unknown table {region[1]!r}. Choose from: {', '.join(tables)}.")
            text = tables[region[1]](root / results).replace(_RESULTS, way)
            return f"<!-- table: {region[1]} -->\n\n{text.strip()}\n\n<!-- end -->"

        old = page.read_text(encoding="utf-8")
        new, regions = _REGION.subn(fill, old)
        if regions != len(_OPENING.findall(old)):
            raise SmgjaxError(f"{page.name} has a table whose marks are misspelt or do not end.")
        if new != old:
            changed[page] = new
    return changed


def publish(root: Path = ROOT, tables: Tables = TABLES) -> list[Path]:
    """The pages that were written."""
    changed = changes(root, tables)
    for page, text in changed.items():
        with files.replacing(page) as stream:
            stream.write(text.encode())
    return list(changed)


def main(_: list[str]) -> None:
    try:
        for experiment in PAPER:
            experiment.render(RESULTS)
        for page in publish():
            print(f"Wrote {page.relative_to(ROOT)}")
    except SmgjaxError as error:
        sys.exit(f"publish: {error}")


if __name__ == "__main__":
    app.run(main)
