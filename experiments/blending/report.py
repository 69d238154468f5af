"""The tables and the figure of `experiments.blend`, from its result files."""

from pathlib import Path
from statistics import mean
from typing import Any

from scipy.stats import sem, t

from experiments.blending.logs import LOGS
from experiments.core import files, plots
from experiments.core.findings import NOTHING
from experiments.core.tables import markdown

_RIVALS = {
    "single": "Best single signal",
    "linear": "Linear blend of all",
    "forward": "Forward selection",
    "lightgbm": "LightGBM",
}
_MODELS = {"RP3betaRecommender": "RP3β", "IALSRecommender": "iALS", "DenseSLIMRecommender": "EASE"}
_PUBLISHED = {"lastfm": "0.2196, AutoSMG", "gowalla": "0.1617, NESCL"}


def _cells(results: Path, *parts: str, log: str | None = None) -> list[dict[str, Any]]:
    paths = (path for part in parts for path in sorted((results / "blend").glob(f"{part}-*.json")))
    return [cell for cell in map(files.read_json, paths) if log in (None, cell.get("log"))]


def _table(rows: list[dict[str, str]], cells: list[dict[str, Any]]) -> str:
    machines = " and ".join(sorted({cell["machine"] for cell in cells}))
    return f"{markdown(rows)}\n\nMeasured on {machines}." if rows else "Not measured."


def _signed(value: float) -> str:
    return f"{value:+.4f}".replace("-", "−")


def figures(results: Path) -> str:
    rows = []
    for name, log in LOGS.items():
        if not (cells := _cells(results, "figures", log=name)):
            continue
        tests, theirs = [cell["test"] for cell in cells], _curves(results, name)[1]
        half = t.ppf(0.975, len(tests) - 1) * sem(tests) if len(tests) > 1 else None
        rows.append(
            {
                "Log": log.title,
                "The search": f"**{mean(tests):.4f}**" + ("" if half is None else f" ± {half:.4f}"),
                "Took": f"{mean(cell['seconds'] for cell in cells):.0f} s of {log.budget}",
                "`better`": f"{sum(x['outcome'] == 'better' for x in cells)} of {len(cells)}",
                "Tuned dot product": f"{mean(cell['dot'] for cell in cells):.4f}",
                "Best single signal": f"{mean(x['tested'][x['single']] for x in cells):.4f}",
                "irspack": f"{theirs[-1][1]:.4f}" if theirs else NOTHING,
                "Best published (quoted)": _PUBLISHED.get(name, NOTHING),
            }
        )
    return _table(rows, _cells(results, "figures"))


def headline(results: Path) -> str:
    rows = []
    for name, log in LOGS.items():
        cells, theirs = _cells(results, "figures", log=name), _curves(results, name)[1]
        if cells and theirs:
            rows.append(
                {
                    "Log": log.title,
                    "smgjax": f"**{mean(cell['test'] for cell in cells):.3f}**",
                    "Tuned dot product": f"{mean(cell['dot'] for cell in cells):.3f}",
                    "irspack, in 10 minutes": f"{theirs[-1][1]:.3f}",
                    "smgjax took": f"{mean(cell['seconds'] for cell in cells) / 60:.1f} min",
                }
            )
    return markdown(rows)


def winners(results: Path) -> str:
    def interval(ends: list[float] | None) -> str:
        return " to ".join(map(_signed, ends)) if ends else NOTHING

    return markdown(
        [
            {
                "Log": log.title,
                "Test": f"{cell['test']:.4f}",
                "Over the dot product": interval(cell["over_dot"]),
                "Over the best signal": interval(cell["over_single"]),
                "Formula": f"`{cell['winner']}`",
            }
            for name, log in LOGS.items()
            for cell in _cells(results, "figures", log=name)[:1]
        ]
    )


def _curves(results: Path, name: str) -> tuple[list[tuple[float, float]], ...]:
    """Seconds and test NDCG: of our searches with seed 0, and of irspack's best so far."""
    ours = (x for x in _cells(results, "curve", "figures", log=name) if not x["seed"])
    theirs = (x for cell in _cells(results, "irspack", log=name) for x in cell["points"])
    return (
        sorted((x["seconds"], x["test"]) for x in ours),
        sorted((x["tuning"] + x["testing"], x["test"]) for x in theirs),
    )


def against_irspack(results: Path, figures_at: str = "") -> str:
    rows = []
    for name, log in LOGS.items():
        ours, theirs = _curves(results, name)
        if not ours or not theirs:
            continue
        last = _cells(results, "irspack", log=name)[0]["points"][-1]
        passed = next((seconds for seconds, test in ours if test >= last["test"]), None)
        level = [([0.0, *(y for x, y in theirs if x <= at)][-1], test) for at, test in ours]
        rows.append(
            {
                "Log": log.title,
                "irspack after 10 minutes": f"{last['test']:.4f}, {_MODELS[last['model']]}",
                "Our shortest search that reaches it": f"{passed:.0f} s" if passed else "none",
                "Ahead at equal time": f"{sum(b > a for a, b in level)} of {len(level)} budgets",
            }
        )
    picture = f"\n\n![Test NDCG@20 against time]({figures_at}blend.png)" * bool(rows)
    return _table(rows, _cells(results, "irspack")) + picture


def draw(results: Path) -> None:
    if not (names := [name for name in LOGS if all(_curves(results, name))]):
        return
    figure, parts = plots.panels(-(-len(names) // 3), 3, width=10, height=2.8)
    panels, colours = [axes for part in parts for axes in part.axes], dict[str, str]()
    for axes, name in zip(panels, names, strict=False):
        for label, points in zip(("smgjax", "irspack"), _curves(results, name), strict=True):
            seconds, tests = zip(*points, strict=True)
            style: Any = {"color": plots.colour(colours, label)}
            axes.step([*seconds, 700], [*tests, tests[-1]], where="post", label=label, **style)
            axes.plot(seconds, tests, "o", **style)
        axes.set(title=LOGS[name].title, xscale="log", xlabel="seconds", ylabel="test NDCG@20")
    for axes in panels[len(names) :]:
        axes.set_visible(False)
    panels[0].legend(frameon=False)
    with files.replacing(results / "blend.png") as stream:
        figure.savefig(stream, format="png", dpi=110)


def rivals(results: Path) -> str:
    cells = [cell for name in LOGS for cell in _cells(results, "rivals", log=name)]
    rows = [
        {"Log": LOGS[cell["log"]].title, "The search": f"{cell['search']:.4f}"}
        | {_RIVALS[x]: f"{_signed(lead)} ± {half:.4f}" for x, (lead, half) in cell["leads"].items()}
        for cell in cells
    ]
    return _table(rows, cells)


def throughput(results: Path) -> str:
    cells = _cells(results, "throughput")
    rows = [
        {
            "Log": LOGS[cell["log"]].title,
            "Users": f"{cell['users']:,}",
            "Formulas a minute, by the kernels": f"{cell['native']:,.0f}",
            "Under `vmap`, in pure JAX": f"{cell['jax']:,.0f}",
        }
        for cell in cells
    ]
    return _table(rows, cells)


def noise(results: Path) -> str:
    outcomes = [cell["outcome"] for cell in _cells(results, "noise")]
    counts = (f"`{x}` {outcomes.count(x)}" for x in ("better", "no_difference", "worse"))
    return f"Of {len(outcomes)} searches: {', '.join(counts)}." if outcomes else "Not measured."


def scale(results: Path) -> str:
    cells = sorted(_cells(results, "scale"), key=lambda cell: cell["rows"])
    rows = [
        {
            "Rows": f"{cell['rows']:,}",
            "Took": f"{cell['seconds']:.0f} s",
            "Peak memory": f"{cell['peak_gb']:.1f} GB",
            "Winner": f"{cell['test']:.4f}",
            "Best other signal tested": "{:.4f}".format(
                max(test for metric, test in cell["tested"].items() if metric != cell["winner"])
            ),
            "Tuned dot product": f"{cell['dot']:.4f}",
            "All tuning finished": "yes" if cell["converged"] else "no",
        }
        for cell in cells
    ]
    return _table(rows, cells)


TABLES = {
    "figures": figures,
    "headline": headline,
    "winners": winners,
    "irspack": against_irspack,
    "rivals": rivals,
    "throughput": throughput,
    "noise": noise,
    "scale": scale,
}
