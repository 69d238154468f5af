"""What the figures have in common. They are drawn without pyplot, and so need no display."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9")
QUOTED = "#444444"


def panels(rows: int, columns: int, width: float, height: float) -> tuple["Figure", list[Any]]:
    """A figure, and a part of it for each row, which has its own title, legend and axes."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width, height * rows), layout="constrained")
    parts = list(figure.subfigures(rows, 1, squeeze=False).flat)
    for part in parts:
        for axes in part.subplots(1, columns):
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(axis="y", color="#dddddd", linewidth=0.6)
            axes.set_axisbelow(True)
    return figure, parts


def legend(part: Any, columns: int) -> None:
    """One below the panels, with each label once, and what is quoted last."""
    entries = {
        label: handle
        for axes in part.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    labels = sorted(entries, key=lambda label: "quoted" in label)
    handles = [entries[label] for label in labels]
    part.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)
