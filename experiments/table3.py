"""Table 3: the best three formulas of Table 2's searches. Any that are missing are run.

python -m experiments.table3 --render
"""

import sys

from experiments import table2
from experiments.core import script
from experiments.core.experiment import Experiment, Sheet
from experiments.core.findings import NDCG, Mean, title
from experiments.core.tables import Math, Table
from smgjax import Evaluation
from smgjax.research import to_latex

_COLUMNS = ("Encoder", "Method", "Top", "Formula", "Validation", "Test", "Budget")


def tabulate(sheet: Sheet) -> list[Table]:
    lines: dict[str, list[list[str]]] = {data: [] for data in sheet.data}
    for (data, encoder, row), found in sheet.found.items():
        names = [title(encoder), row.title]
        if found is None or (search := found.results[0].search) is None:
            continue
        for place, each in enumerate(search.finalists, 1):
            formula = Math(to_latex(each.metric))
            lines[data].append([*names, str(place), formula, *_ndcg(each), found.budget.label()])
    return [Table(f"Table 3 on {title(data)}", _COLUMNS, each) for data, each in lines.items()]


def _ndcg(finalist: Evaluation) -> list[str]:
    if finalist.validation is None or finalist.test is None:
        return ["diverged"] * 2
    test = Mean(finalist.test[NDCG], (finalist.test_spread or {}).get(NDCG))
    return [f"{finalist.validation[NDCG]:.4f}", test.text()]


EXPERIMENT = Experiment(
    "table3",
    data=table2.EXPERIMENT.data,
    rows=dict.fromkeys(("ncf", "lightgcn"), (table2.ES, table2.SURROGATE)),
    tabulate=tabulate,
    notes=(
        "Formulas are those of the search with the lowest seed, as it found them, in the order of",
        "their validation NDCG@20 after full training.",
        "Test NDCG@20 is a mean ± a standard deviation over the seeds of the final training.",
    ),
    group="table2",
)

if __name__ == "__main__":
    sys.exit(script.main(EXPERIMENT, sys.argv[1:]))
