"""What the figures have in common. They are drawn without pyplot, and so need no display."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9")
QUOTED = "#444444"


def panels(rows: int, columns: int, width: float, height: float) -> tuple["Figure", list[Any]]:
    """A figure, and a part of it for each row, which has its own title and axes."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width, height * rows), layout="constrained")
    parts = list(figure.subfigures(rows, 1, squeeze=False).flat)
    for part in parts:
        for axes in part.subplots(1, columns, squeeze=False).flat:
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(axis="y", color="#dddddd", linewidth=0.6)
            axes.set_axisbelow(True)
    return figure, parts


def legend_entries(axes: Any) -> tuple[list[Any], list[str]]:
    """Handles and labels, with each label once and what is quoted last."""
    entries = {
        label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    labels = sorted(entries, key=lambda label: "quoted" in label)
    return [entries[label] for label in labels], labels


def colour(taken: dict[str, str], label: str) -> str:
    """The label's colour, which is the next one if it has none yet."""
    return taken.setdefault(label, _COLOURS[len(taken) % len(_COLOURS)])
