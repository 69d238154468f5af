"""Table 2's generated formulas against the dot product, once all have the verdict's tuning.

    python -m experiments.tuned

It takes each search of Table 2 at its largest budget, and keeps what has finished.
"""

import functools
import hashlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from absl import app

import smgjax
from experiments import table2
from experiments.core import files
from experiments.core.cells import RESULTS, RUNS, kept, shapes
from experiments.core.findings import NDCG, RECALL, Finding, Mean, title
from experiments.core.sources import source
from experiments.core.tables import markdown
from smgjax import EvaluateResult, Evaluation

SEEDS = 5


class Entrant(NamedTuple):
    """A row of Table 2, and the file of its formula's tuning."""

    data: str
    encoder: str
    title: str
    found: Finding
    metric: str
    path: Path

    def tuned(self) -> Evaluation | None:
        if not self.path.exists():
            return None
        return EvaluateResult.from_dict(files.read_json(self.path)["result"]).results[0]


def entrants(results: Path) -> Iterator[Entrant]:
    """For each data set and encoder with a search: the dot product, and then the searches."""
    for (data, encoder), rows in table2.EXPERIMENT.sheet(results).blocks().items():
        if not (rows.get(table2.ES) or rows.get(table2.SURROGATE)):
            continue
        for row in (table2.DOT, table2.ES, table2.SURROGATE):
            if (found := rows[row]) and (best := found.results[0].best):
                digest = hashlib.sha256(json.dumps(best.metric).encode()).hexdigest()[:8]
                path = results / "tuned" / f"{data}-{encoder}-{digest}.json"
                yield Entrant(data, encoder, row.title, found, best.metric, path)


def run(results: Path, runs: Path, **settings: Any) -> None:
    for each in entrants(results):
        given = {"encoder": each.encoder, "metric": each.metric, "tune": True, "seeds": SEEDS}
        given |= shapes(each.data) | settings
        out = runs / "tuned" / each.path.stem
        kept(each.path, functools.partial(_evaluate, each.data, out, given))


def _evaluate(data: str, out: Path, settings: dict[str, Any]) -> dict[str, Any]:
    result = smgjax.evaluate(source(data), out=out, **settings)
    return {"settings": settings, "result": result.to_dict()}


def table(results: Path) -> str:
    def line(each: Entrant, tuned: Evaluation) -> dict[str, str]:
        test, spread = tuned.test or {}, tuned.test_spread or {}
        return {
            "Data": title(each.data),
            "Encoder": title(each.encoder),
            "From": each.title,
            "Tuned formula": f"`{tuned.metric}`",
            "Loss": str(tuned.settings["loss"]),
            "Validation": f"{(tuned.validation or {})[NDCG]:.4f}",
            "Recall@20": Mean(test[RECALL], spread.get(RECALL)).text(),
            "NDCG@20": Mean(test[NDCG], spread.get(NDCG)).text(),
        }

    return markdown([line(each, tuned) for each in entrants(results) if (tuned := each.tuned())])


def main(_: list[str]) -> None:
    try:
        run(RESULTS, RUNS)
    except smgjax.SmgjaxError as error:
        sys.exit(f"tuned: {error}")
    print(table(RESULTS))


if __name__ == "__main__":
    app.run(main)
