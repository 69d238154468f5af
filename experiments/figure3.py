"""Figure 3: AutoSMG-ES as the population, the mutation ratio and the stopping epoch vary.

python -m experiments.figure3 --budget=cpu --rows='ratio-*' --search_seeds=0,1,2
"""

import collections
import sys
from typing import TYPE_CHECKING, Any, NamedTuple

from experiments.core import plots, quoted, script
from experiments.core.cells import Row
from experiments.core.experiment import Experiment, Sheet
from experiments.core.findings import NDCG, NOT_RUN, SPREAD, Finding, quote, title
from experiments.core.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Sweep(NamedTuple):
    """`published` is the value behind the paper's Table 2."""

    name: str
    title: str
    setting: str
    values: tuple[float, ...]
    published: float
    scale: str

    def row(self, value: float) -> Row:
        settings = {"method": "es", self.setting: value}
        return Row(f"{self.name}-{value:g}", f"{self.title} {value:g}", "search", settings)


_TENTHS = tuple(each / 10 for each in range(1, 11))
SWEEPS = (
    Sweep("population", "Population", "population", (10, 50, 100, 200), 50, "log"),
    Sweep("ratio", "Mutation ratio", "mutation_ratio", _TENTHS, 0.7, "linear"),
    Sweep("stop", "Stopping epoch", "proxy_epochs", (1, 5, 10, 20, 50), 10, "log"),
)

_COLUMNS = ("Point", "NDCG@20", "Paper (quoted)", "Budget", "Seeds", "Trained")


def tabulate(sheet: Sheet) -> list[Table]:
    published, tables = [sweep.row(sweep.published) for sweep in SWEEPS], []
    for (data, encoder), rows in sheet.started().items():
        lines = []
        for row, found in rows.items():
            if found is None:
                continue
            paper = quoted.table_2(data, encoder, "es").get(NDCG) if row in published else None
            spent = found.budget.label(), found.seeds(), found.trained()
            lines.append([row.title, found.text(NDCG), quote(paper), *spent])
        tables.append(Table(f"Figure 3 on {title(data)}, with {title(encoder)}", _COLUMNS, lines))
    return tables


def draw(sheet: Sheet) -> "Figure":
    blocks = sheet.started()
    figure, parts = plots.panels(len(blocks), len(SWEEPS), width=11, height=4.4)
    for part, ((data, encoder), rows) in zip(parts, blocks.items(), strict=True):
        part.suptitle(f"AutoSMG-ES with {title(encoder)} on {title(data)}")
        for axes, sweep in zip(part.axes, SWEEPS, strict=True):
            _curves(axes, sweep, rows)
            if paper := quoted.table_2(data, encoder, "es"):
                label = "The paper's AutoSMG-ES at 50 × 100 (quoted)"
                axes.plot(sweep.published, paper[NDCG], "*", ms=10, color=plots.QUOTED, label=label)
            axes.set(xlabel=sweep.title, xscale=sweep.scale)
            axes.set_xticks(sweep.values, [f"{each:g}" for each in sweep.values])
            axes.minorticks_off()
            axes.update_datalim([(sweep.values[0], 0), (sweep.values[-1], 0)], updatey=False)
            axes.autoscale_view()
            below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.18), "fontsize": 8}
            axes.legend(*plots.legend_entries(axes), frameon=False, **below)
        for axes in part.axes[1:]:
            axes.sharey(part.axes[0])
            axes.label_outer()
        part.axes[0].set_ylabel("Test NDCG@20")
        part.axes[0].autoscale(axis="y")
    return figure


def _curves(axes: Any, sweep: Sweep, rows: dict[Row, Finding | None]) -> None:
    """A line joins only points of one budget."""
    curves = collections.defaultdict(list)
    colours: dict[str, str] = {}
    for value in sweep.values:
        if (found := rows[sweep.row(value)]) is None or (test := found.test(NDCG)) is None:
            words = {"ha": "center", "rotation": 90, "color": "grey", "fontsize": 8}
            where = axes.get_xaxis_transform()
            axes.text(value, 0.03, "diverged" if found else NOT_RUN, transform=where, **words)
            continue
        budget, several = found.budget.label(), len(found.results) > 1
        colour = plots.colour(colours, budget)
        curves[budget, colour].append((value, test.value))
        axes.errorbar(
            *(value, test.value, test.spread),
            label=f"{found.seeds()}\n{budget}",
            **{"color": colour, "markerfacecolor": colour if several else "white"},
            **{"fmt": "o", "markersize": 5, "capsize": 3, "elinewidth": 1},
        )
    for (_, colour), points in curves.items():
        axes.plot(*zip(*points, strict=True), color=colour, linewidth=1.2, zorder=1)


EXPERIMENT = Experiment(
    "figure3",
    data=("lastfm", "ml-1m", "gowalla"),
    rows={"lightgcn": [sweep.row(value) for sweep in SWEEPS for value in sweep.values]},
    tabulate=tabulate,
    notes=(
        SPREAD,
        "A hollow point rests on one search. The paper's figure is that of its Table 2, at its",
        "own budget.",
    ),
    draw=draw,
)

if __name__ == "__main__":
    sys.exit(script.main(EXPERIMENT, sys.argv[1:]))
