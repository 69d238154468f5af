"""Figure 1(b): hand-made metrics under one encoder, untuned as in the paper and tuned alike.

python -m experiments.figure1b --budget=cpu
"""

import dataclasses
import sys
from typing import TYPE_CHECKING, Any

from experiments.core import budgets, plots, quoted, script
from experiments.core.cells import Row
from experiments.core.experiment import Experiment, Sheet
from experiments.core.findings import NDCG, NOT_RUN, RECALL, SPREAD, Finding, quote, title
from experiments.core.tables import Code, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

METRICS = {
    "dot": ("Inner product", "dot(u, v)"),
    "cosine": ("Cosine", "cos(u, v)"),
    "l1": ("L1 distance", "-l1_distance(u, v)"),
    "l2": ("L2 distance", "-l2_distance(u, v)"),
}
_TUNING = {"tune": True, "loss": "bpr", "recipe": "fast"}
UNTUNED = [Row(key, name, "evaluate", {"metric": text}) for key, (name, text) in METRICS.items()]
TUNED = [
    Row(f"{row.name}-tuned", row.title, "evaluate", {**row.settings, **_TUNING}) for row in UNTUNED
]

_COLUMNS = (
    *("Metric", "Training", "Recall@20", "NDCG@20", "Paper (quoted)"),
    *("Formula", "Rate", "L2", "Seeds"),
)


def tabulate(sheet: Sheet) -> list[Table]:
    tables = []
    for (data, encoder), rows in sheet.blocks().items():
        lines = []
        for row, found in rows.items():
            figures = quoted.table_2(data, encoder, row.name).values()
            paper = " / ".join(map(quote, figures or [None]))
            line = [row.title, _training(row, found)]
            if found is None or (best := found.results[0].best) is None:
                lines.append([*line, NOT_RUN, NOT_RUN, paper])
                continue
            chosen = Code(best.metric), *(f"{best.settings[name]:g}" for name in ("rate", "l2"))
            lines.append(
                [*line, found.text(RECALL), found.text(NDCG), paper, *chosen, found.seeds()]
            )
        tables.append(
            Table(f"Figure 1(b) on {title(data)}, with {title(encoder)}", _COLUMNS, lines)
        )
    return tables


def _training(row: Row, found: Finding | None) -> str:
    if found is None:
        return "Tuned" if row in TUNED else "Untuned"
    name, usual = ("Tuned", "fast recipe") if row in TUNED else ("Untuned", "paper recipe")
    label = found.budget.label()
    return f"{name} ({usual if label == 'paper' else label})"


def draw(sheet: Sheet) -> "Figure":
    blocks = sheet.started()
    figure, parts = plots.panels(len(blocks), 2, width=10, height=4.2)
    for part, ((data, encoder), rows) in zip(parts, blocks.items(), strict=True):
        part.suptitle(f"Hand-made metrics with {title(encoder)} on {title(data)}")
        for axes, measure, name in zip(part.axes, (RECALL, NDCG), _COLUMNS[2:4], strict=True):
            _bars(axes, rows, measure)
            if paper := quoted.table_2(data, encoder, "dot"):
                label = "The paper's inner product (quoted)"
                axes.axhline(
                    paper[measure], color=plots.QUOTED, linewidth=0.8, linestyle="--", label=label
                )
            axes.set_xticks(range(len(UNTUNED)), [row.title for row in UNTUNED])
            axes.set(ylabel=f"Test {name}", xlim=(-0.55, len(UNTUNED) - 0.45))
        entries = plots.legend_entries(part.axes[0])
        part.legend(*entries, loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    return figure


def _bars(axes: Any, rows: dict[Row, Finding | None], measure: str) -> None:
    colours: dict[str, str] = {}
    for row, found in rows.items():
        place = UNTUNED.index(row) - 0.2 if row in UNTUNED else TUNED.index(row) + 0.2
        words = {"ha": "center", "va": "bottom", "rotation": 90, "textcoords": "offset points"}
        if found is None or (test := found.test(measure)) is None:
            axes.annotate("diverged" if found else NOT_RUN, (place, 0), (0, 5), **words)
            continue
        label = f"{_training(row, found)}, {found.seeds()}"
        colour = plots.colour(colours, label)
        axes.bar(place, test.value, 0.38, yerr=test.spread, capsize=3, color=colour, label=label)
        box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 1.5}
        axes.annotate(f"{test.value:.4f}", (place, 0), (0, 7), bbox=box, **words)


EXPERIMENT = Experiment(
    "figure1b",
    data=("lastfm",),
    rows={"lightgcn": [*UNTUNED, *TUNED]},
    tabulate=tabulate,
    notes=(
        SPREAD,
        "Tuning climbs over the scale, the L2 strength and the rate on validation, with BPR and",
        "the fast recipe. The paper's figures are Recall@20 / NDCG@20, from its Table 2.",
    ),
    draw=draw,
    cpu=dataclasses.replace(budgets.PAPER, seeds=2),
)

if __name__ == "__main__":
    sys.exit(script.main(EXPERIMENT, sys.argv[1:]))
