"""Table 2: hand-made and generated metrics, under two encoders and on three data sets.

python -m experiments.table2 --budget=cpu
"""

import sys

from experiments.core import quoted, script
from experiments.core.cells import Row
from experiments.core.experiment import Experiment, Sheet
from experiments.core.findings import NDCG, NOT_RUN, RECALL, SPREAD, quote, title
from experiments.core.tables import Table

DOT = Row("dot", "Inner product", "evaluate", {"metric": "dot(u, v)"})
ES = Row("es", "AutoSMG-ES", "search", {"method": "es"})
SURROGATE = Row("surrogate", "AutoSMG-SUR", "search", {"method": "surrogate"})
ROWS = (
    DOT,
    Row("mlp", "MLP", "evaluate", {"baseline": "mlp"}),
    Row("transcf", "TransCF", "evaluate", {"baseline": "transcf"}),
    Row("random", "Random search", "search", {"method": "random"}, matches=ES),
    Row("reinforce", "AutoLossGen", "search", {"method": "reinforce"}, matches=ES),
    ES,
    SURROGATE,
)

_COLUMNS = (
    *("Encoder", "Method", "Recall@20", "NDCG@20", "Paper (quoted)"),
    *("Budget", "Seeds", "Trained"),
)


def tabulate(sheet: Sheet) -> list[Table]:
    lines: dict[str, list[list[str]]] = {data: [] for data in sheet.data}
    for (data, encoder, row), found in sheet.found.items():
        paper = " / ".join(map(quote, quoted.table_2(data, encoder, row.name).values() or [None]))
        ours = [found.text(RECALL), found.text(NDCG)] if found else [NOT_RUN, NOT_RUN]
        spent = [found.budget.label(), found.seeds(), found.trained()] if found else []
        lines[data].append([title(encoder), row.title, *ours, paper, *spent])
    return [Table(f"Table 2 on {title(data)}", _COLUMNS, each) for data, each in lines.items()]


EXPERIMENT = Experiment(
    "table2",
    data=("lastfm", "ml-1m", "gowalla"),
    rows={"mf": [DOT], "ncf": ROWS, "lightgcn": ROWS},
    tabulate=tabulate,
    notes=(
        SPREAD,
        "The paper's figures are Recall@20 / NDCG@20; beside plain tables stand those of its NCF.",
        "Trained counts the formulas that the search loop trained.",
    ),
)

if __name__ == "__main__":
    sys.exit(script.main(EXPERIMENT, sys.argv[1:]))
