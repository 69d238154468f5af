"""Table 4: the sizes of the data sets.

python -m experiments.table4
"""

import sys

from experiments.core import quoted, script
from experiments.core.cells import Row
from experiments.core.experiment import Experiment, Sheet
from experiments.core.findings import NOT_RUN, title
from experiments.core.tables import Table

_COLUMNS = (
    *("Data", "Source", "Users", "Items", "Interactions", "Density"),
    *("Train", "Validation", "Test"),
)


def tabulate(sheet: Sheet) -> list[Table]:
    lines = []
    for (data, _, _), found in sheet.found.items():
        ours = [NOT_RUN]
        if found is not None:
            sizes = found.results[0].sizes
            ours = _texts({**sizes, "density": sizes["pairs"] / sizes["users"] / sizes["items"]})
        lines.append([title(data), "Measured", *ours])
        if data in quoted.TABLE_4:
            lines.append([title(data), "Paper (quoted)", *_texts(quoted.TABLE_4[data])])
    return [Table("Table 4", _COLUMNS, lines)]


def _texts(sizes: dict[str, float]) -> list[str]:
    names = ("users", "items", "pairs", "density", "train", "validation", "test")
    return [format(sizes[n], ".5f" if n == "density" else ",") for n in names if n in sizes]


EXPERIMENT = Experiment(
    "table4",
    data=quoted.DATA,
    rows={"": [Row("sizes", "Sizes", "data")]},
    tabulate=tabulate,
    cpu_data=quoted.DATA,
)

if __name__ == "__main__":
    sys.exit(script.main(EXPERIMENT, sys.argv[1:]))
