"""Filling in the page, and writing it."""

import base64
import dataclasses
import functools
import hashlib
import importlib.resources
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from smgjax.datasets.retrieval.texts import RARE_SHARE
from smgjax.errors import SmgjaxError
from smgjax.metrics.printing import abridged
from smgjax.metrics.tree import Operator
from smgjax.ranking.measures import ndcg
from smgjax.reporting import charts, drawing, reproducing, standings
from smgjax.reporting.contents import Contents, Row, read_contents
from smgjax.runs import files, folder
from smgjax.runs.record import Record
from smgjax.runs.results import surrogate_facts
from smgjax.runs.tables import collapses, copyable, shown_tree, trained_with, typeset

REPORT = "report.html"
MOST_ROWS = 50_000

_NOUNS = {
    False: {"user": "user", "users": "users", "item": "item", "things": "items"},
    True: {"user": "query", "users": "queries", "item": "document", "things": "documents"},
}
_CHARTED = 0.8
"""The share of the best fitness below which a blend's charts leave a formula out."""
_OF_TRAINING = ("loss", "rate", "l2", "epochs")
_MARK = b'<meta name="generator" content="smgjax">'


@dataclasses.dataclass(frozen=True)
class ReportResult(Record):
    """The file that was written, and whether its search had finished."""

    out: str
    finished: bool

    def describe(self) -> str:
        """The result as text for a terminal."""
        return f"Wrote {self.out}.{'' if self.finished else ' The search has not finished.'}"


def write_report(
    run: Path, out: Path | None = None, operators: Sequence[Operator] = ()
) -> ReportResult:
    """Replaces an earlier report, and no other file."""
    contents, out = read_contents(run), out or run / REPORT
    with files.reading(run / folder.CONFIG):  # The other files were checked as they were read.
        page = render(contents, operators)
    with files.reading(out):
        if out.exists() and not _is_report(out):
            raise SmgjaxError(f"{out} is not a report of smgjax's, so it was left as it is.")
    with files.replacing(out) as stream:
        stream.write(page.encode(errors="replace"))  # A file's name need not be Unicode.
    return ReportResult(str(out), contents.result is not None)


def _is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return _MARK in stream.read(1000)


def render(contents: Contents, operators: Sequence[Operator] = ()) -> str:
    """The same folder always gives the same page."""
    config, result, progress = contents.config, contents.result, contents.progress
    headline = standings.headline(contents)
    blend, step = contents.blend, "step" if contents.blend else "generation"
    tree = shown_tree(headline.metric, operators) if headline.metric and not blend else None
    best = progress.timeline[-1].fitness if progress.timeline else 0
    floor = _CHARTED * best if blend else 0
    timeline = [each for each in progress.timeline if each.fitness is None or each.fitness >= floor]
    charted = [row for row in contents.candidates if (row.fitness or 0) >= floor]
    script = _asset("candidates.js")
    parts = {
        "blend": blend,
        "step": step,
        "headline": headline,
        "tree": tree and drawing.draw(tree),
        "verdict": result and result.verdict,
        "gains": standings.blend_gains(contents),
        "tuned": standings.tuned_standings(result) if result else [],
        "untuned": standings.untuned_standings(result) if result else [],
        "over_time": charts.progress_chart(timeline, step),
        "by_size": charts.size_chart(progress.front, charted),
        "table": _table(contents),
        "command": reproducing.command(config),
        "resuming": reproducing.command(config, out=str(contents.path)),
        "evaluating": result and reproducing.evaluation(config, result),
        "own": reproducing.own_components(config),
        "notices": result.notices if result else config.data["notices"],
        "nouns": _NOUNS[config.data["retrieval"]],
        "measure": f"NDCG@{config.settings['k']}",
        "typeset": functools.partial(typeset, operators=operators),
        "style": _asset("style.css"),
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    return _environment().get_template("page.html").render(vars(contents) | parts)


def _table(contents: Contents) -> dict[str, Any]:
    columns = [name for name in Row._fields if not (contents.blend and name in _OF_TRAINING)]
    rows = [[getattr(row, name) for name in columns] for row in contents.candidates[:MOST_ROWS]]
    return {"columns": columns, "rows": rows}


def _asset(name: str) -> str:
    return (importlib.resources.files(__package__) / "templates" / name).read_text("utf-8")


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        "score": "{:.4f}".format,
        "signed": lambda value: f"{value:+.4f}".replace("-", "−"),
        "thousands": "{:,.0f}".format,
        "amount": lambda value: f"{value:,.1f}" if value >= 0.1 else "under 0.1",
        "percent": "{:.1%}".format,
        "quoted": lambda value: shlex.quote(str(value)),
        "abridged": abridged,
        "collapses": collapses,
        "copyable": copyable,
        "ndcg": ndcg,
        "surrogate_facts": surrogate_facts,
        "trained_with": trained_with,
    }
    environment.globals |= {
        "gain_axis": charts.gain_axis,
        "RARE_SHARE": RARE_SHARE,
        "CHARTED": _CHARTED,
        "MOST_DOTS": charts.MOST_DOTS,
        "BOX_HEIGHT": drawing.HEIGHT,
    }
    return environment
