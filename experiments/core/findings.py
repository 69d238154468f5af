"""From result files to what a table shows: the largest budget of each cell, and its spread."""

import collections
import dataclasses
import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from experiments.core.budgets import Budget
from experiments.core.cells import Result
from experiments.core.sources import SMOKE_DATA

RECALL, NDCG = "recall@20", "ndcg@20"
NOT_RUN, NOTHING = "not run", "–"

SPREAD = (
    "Test figures are means ± a standard deviation: over the searches where there are several, "
    "and otherwise over the seeds of the final training."
)

_TITLES = {
    "lastfm": "LastFM",
    "gowalla": "Gowalla",
    "ml-1m": "ML-1M",
    "ml-100k": "ML-100K",
    "demo": "Demo (synthetic)",
    SMOKE_DATA: "Planted (synthetic)",
    "lightgcn": "LightGCN",
    "ncf": "NCF",
    "mf": "Plain tables",
}


def title(name: str) -> str:
    """Of a data set or an encoder."""
    return _TITLES.get(name, name)


def ndcg(measures: Mapping[str, float] | None) -> float:
    """0 where a training diverged."""
    return measures[NDCG] if measures else 0.0


class Mean(NamedTuple):
    value: float
    spread: float | None

    def text(self, form: str = ".4f") -> str:
        spread = "" if self.spread is None else f" ± {self.spread:{form}}"
        return f"{self.value:{form}}{spread}"


def mean(values: Sequence[float]) -> Mean:
    return Mean(statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None)


@dataclasses.dataclass(frozen=True)
class Finding:
    """The results of one cell at one budget: an evaluation, or a search for each seed."""

    results: Sequence[Result]

    @property
    def budget(self) -> Budget:
        return self.results[0].budget

    def test(self, measure: str) -> Mean | None:
        """None if a final training diverged: a mean of the others would flatter the method."""
        bests = [each.best for each in self.results if each.best is not None]
        values = [best.test[measure] for best in bests if best.test is not None]
        if len(values) < len(self.results):
            return None
        if len(values) > 1:
            return mean(values)
        return Mean(values[0], (bests[0].test_spread or {}).get(measure))

    def text(self, measure: str) -> str:
        return "diverged" if (test := self.test(measure)) is None else test.text()

    def seeds(self) -> str:
        count, searches = len(self.results[0].seeds), len(self.results)
        seeds = f"{count} seed{'s' * (count > 1)}"
        if self.results[0].search is None:
            return seeds
        return f"{searches} search{'es' * (searches > 1)} × {seeds}"

    def trained(self) -> str:
        counts = [each.search.trained for each in self.results if each.search is not None]
        return f"{statistics.fmean(counts):,.0f}" if counts else NOTHING


def largest(results: Sequence[Result], data: str, encoder: str, row: str) -> Finding | None:
    """Budgets of one size are ordered by their searches, and then by their seeds."""
    by_budget = collections.defaultdict(list)
    for each in sorted(results, key=lambda each: each.seed):
        if (each.data, each.encoder, each.row) == (data, encoder, row):
            by_budget[each.budget].append(each)
    if not by_budget:
        return None
    best = max(by_budget, key=lambda each: (each.size(), len(by_budget[each]), each.seeds or 0))
    return Finding(by_budget[best])


def together(results: Sequence[Result], rows: Sequence[str]) -> dict[str, Finding] | None:
    """Those rows at the largest budget that all have run at, given one data set and encoder."""
    mine = [each for each in results if each.row in rows]
    for budget in sorted(
        {each.budget for each in mine}, key=lambda b: (b.size(), b.tag()), reverse=True
    ):
        within = [each for each in mine if each.budget.part_of(budget)]
        found = {row: largest(within, mine[0].data, mine[0].encoder, row) for row in rows}
        if len(complete := {row: each for row, each in found.items() if each}) == len(rows):
            return complete
    return None


def quote(figure: float | None) -> str:
    return NOTHING if figure is None else f"{figure:.4f}"
