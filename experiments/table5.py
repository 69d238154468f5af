"""Table 5: what early stopping, the surrogate and the equivalence check (MEC) save and cost.

python -m experiments.table5 --budget=cpu
"""

import sys
from collections.abc import Sequence

from experiments.core import quoted, script
from experiments.core.cells import Result, Row
from experiments.core.experiment import Experiment, Sheet
from experiments.core.findings import NDCG, NOT_RUN, SPREAD, Finding, mean, quote, title
from experiments.core.tables import Table

ROWS = tuple(
    Row(method + "-mec" * mec, name, "search", {"method": method, "mec": mec}, timed=True)
    for name, method, mec in (
        ("Vanilla evolution", "full", False),
        ("With ES", "es", False),
        ("With SUR", "surrogate", False),
        ("With ES and MEC", "es", True),
        ("With SUR and MEC", "surrogate", True),
    )
)

_COLUMNS = (
    *("Method", "Speed-up", "NDCG@20", "Paper on ML-1M (quoted)"),
    *("Seconds", "Trained", "Budget", "Seeds"),
)


def tabulate(sheet: Sheet) -> list[Table]:
    tables = []
    for (data, _), rows in sheet.started().items():
        lines = []
        for row, found in rows.items():
            factor, ndcg = quoted.TABLE_5[row.name]
            paper = f"{factor}× / {quote(ndcg)}"
            if found is None:
                lines.append([row.title, NOT_RUN, NOT_RUN, paper])
                continue
            seconds = mean(list(map(_seconds, found.results))).text(",.1f")
            spent = seconds, found.trained(), found.budget.label(), found.seeds()
            ours = speed_up(found, sheet.results), found.text(NDCG)
            lines.append([row.title, *ours, paper, *spent])
        tables.append(Table(f"Table 5 on {title(data)}, with LightGCN", _COLUMNS, lines))
    return tables


def speed_up(found: Finding, results: Sequence[Result]) -> str:
    own = factors(found, [each for each in results if each.row == ROWS[0].name])
    return mean(own).text(".1f") if own else "no vanilla run to match"


def factors(found: Finding, slower: Sequence[Result]) -> list[float]:
    """Each search's speed-up on one with its data, budget, seed and machine, if all have one."""

    def conditions(result: Result) -> tuple[object, ...]:
        return result.fingerprint, result.budget, result.seed, result.machine

    others = {conditions(each): _seconds(each) for each in slower}
    if not all(conditions(each) in others for each in found.results):
        return []
    return [others[conditions(each)] / _seconds(each) for each in found.results]


def _seconds(result: Result) -> float:
    assert result.search is not None and not result.search.borrowed
    return result.search.seconds


EXPERIMENT = Experiment(
    "table5",
    data=("ml-1m",),
    rows={"lightgcn": ROWS},
    tabulate=tabulate,
    notes=(
        SPREAD,
        "Seconds are those of the search loop, with the surrogate's training set and",
        "cross-validation, and without compilation or the final trainings. A speed-up is the",
        "seconds of vanilla evolution, with the same budget, seed and machine, over the row's.",
    ),
)

if __name__ == "__main__":
    sys.exit(script.main(EXPERIMENT, sys.argv[1:]))
