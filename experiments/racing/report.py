"""The race's result files as Markdown, and as a figure."""

import collections
import statistics
from pathlib import Path
from typing import Any

from experiments.core import files, plots
from experiments.core.findings import NOTHING, mean, title
from experiments.core.tables import markdown
from experiments.racing.calibration import CASES
from experiments.racing.contest import TITLES
from smgjax import SearchResult
from smgjax.ranking.measures import ndcg

_FIGURE = "race.png"
_OUTCOMES = ("better", "no_difference", "worse")


def _cells(results: Path, kind: str) -> list[dict[str, Any]]:
    return [files.read_json(path) for path in sorted((results / "race").glob(f"{kind}-*.json"))]


def _place(cell: dict[str, Any]) -> str:
    data, _, encoder = cell["place"].partition("/")
    return f"{title(data)} with {title(encoder or 'mf').replace('Plain', 'plain')}"


def proxy(results: Path) -> str:
    def measured(found: dict[str, Any]) -> str:
        return (
            f"**{found['correlation']:.2f}** ({found['epochs']} epochs, {found['seconds']:.2f} s)"
        )

    return markdown(
        [
            {
                "Data": _place(cell),
                "Formulas": f"{len(cell['formulas'])} of {cell['drawn']} drawn",
                "The race's first round": measured(cell["proxies"]["race"]),
                "The paper's proxy": measured(cell["proxies"]["es"]),
            }
            for cell in _cells(results, "proxy")
        ]
    )


def contest(results: Path, figures_at: str = "") -> str:
    blocks = []
    for cell in _cells(results, "contest"):
        seeds = len(cell["searches"]["race"])
        machines = {each["machine"] for own in cell["searches"].values() for each in own}
        blocks.append(
            f"**{_place(cell)}**: {seeds} searches of {cell['seconds']:g} s each, at "
            f"{cell['dimensions']} dimensions, on {' and '.join(sorted(machines))}."
        )
        blocks.append(markdown([_contestant(cell, name) for name in cell["rows"]]))
    figure = f"![race]({figures_at}{_FIGURE})"
    return "\n\n".join([*blocks, figure]) if blocks else markdown([])


def _contestant(cell: dict[str, Any], name: str) -> dict[str, str]:
    row, counts = cell["rows"][name], [each["trained"] for each in cell["searches"].get(name, ())]
    lead, margin = row["lead_of_race"]["mean"], row["lead_of_race"]["margin"]
    interval = f"{lead:+.4f} ({lead - margin:+.4f} to {lead + margin:+.4f})"
    return {
        "Method": TITLES.get(name, "No search: the dot product"),
        "Trained": f"{statistics.fmean(counts):.0f}" if counts else NOTHING,
        "Validation": mean(row["validation"]).text(),
        "Second holdout": mean(row["holdout"]).text(),
        "The race's lead": NOTHING if name == "race" else interval,
    }


def draw(results: Path) -> None:
    cells, colours = _cells(results, "contest"), dict[str, str]()
    figure, (part,) = plots.panels(1, len(cells), width=5 * len(cells), height=4)
    for axes, cell in zip(part.axes, cells, strict=True):
        end = cell["seconds"]
        for place, name in enumerate(n for n in ("race", "es", "random") if n in cell["searches"]):
            style = {"color": plots.colour(colours, name), "label": name}
            for search in cell["searches"][name]:
                times, bests = zip(*search["timeline"], strict=True)
                axes.step([*times, max(end, times[-1])], [*bests, bests[-1]], where="post", **style)
            tuned = cell["rows"][name]["validation"]
            axes.plot([end * (1.05 + 0.03 * place)] * len(tuned), tuned, "o", markersize=4, **style)
        dot = cell["rows"]["dot"]["validation"][0]
        axes.axhline(
            dot, color=plots.QUOTED, linewidth=0.8, linestyle="--", label="tuned dot product"
        )
        axes.set(title=_place(cell), xlabel="Seconds", ylabel="Validation NDCG@20", xlim=(0, None))
    part.suptitle("Lines: each search's best fitness so far.\nDots: its winner after tuning.")
    part.legend(
        *plots.legend_entries(part.axes[0]), loc="outside lower center", ncols=4, frameon=False
    )
    with files.replacing(results / _FIGURE) as stream:
        figure.savefig(stream, format="png", dpi=130)


def default(results: Path) -> str:
    return searches(
        {
            f"`{_flags({'data': cell['result']['data']} | cell['settings'])}`": cell
            for cell in _cells(results, "default")
        }
    )


def searches(cells: dict[str, dict[str, Any]]) -> str:
    """A row for each whole search, under its title: its cost, its winner and its verdict."""
    rows = []
    for name, cell in cells.items():
        result = SearchResult.from_dict(cell["result"])
        verdict, tested = result.verdict, {x.metric: ndcg(x.test) for x in result.contenders}
        assert verdict is not None
        interval = verdict.interval
        rows.append(
            {
                "Race": name,
                "Trained": f"{result.trained:,}",
                "Took": f"{result.seconds.total:,.0f} s, {cell['peak_gb']:.1f} GB",
                "Winner": f"`{result.winner.metric}`",
                "Its test NDCG": f"{ndcg(result.winner.test):.4f}",
                "The baseline's": f"{tested[verdict.baseline]:.4f}",
                "Gain, 95%": "{:+.4f} to {:+.4f}".format(*interval) if interval else NOTHING,
            }
        )
    machines = " and ".join(sorted({cell["machine"] for cell in cells.values()}))
    return markdown(rows) + f"\n\nMeasured on {machines}." * bool(rows)


def calibration(results: Path) -> str:
    def line(data: str, case: str, counts: dict[str, int]) -> dict[str, str]:
        outcomes = {f"`{name}`": str(counts.get(name, 0)) for name in _OUTCOMES}
        return {"Data": data, "Case": case, "Trials": str(sum(counts.values())), **outcomes}

    itself = "The dot product against itself, tuned anew ({} wrong without the tuning's luck)"
    rows = [
        line(_place(cell), itself.format(cell["wrong_without_luck"]), cell["outcomes"])
        for cell in _cells(results, "itself")
    ]
    groups, used = collections.defaultdict(list), set()
    for cell in _cells(results, "verdict"):
        groups[_place(cell), CASES[cell["case"]]].append(cell["outcome"])
        kept = {k: v for k, v in cell["settings"].items() if k not in ("seed", "known_starts")}
        used.add(f"`{_flags(kept)}`")
    rows += [line(*key, collections.Counter(each)) for key, each in groups.items()]
    return markdown(rows) + f"\n\nThe searches ran with {' or '.join(sorted(used))}." * bool(used)


def fitness(results: Path) -> str:
    blocks = []
    for cell in _cells(results, "fitness"):
        dot, found = cell["dot"], {each["metric"]: each for each in cell["formulas"]}
        above = {
            x: sum(own[x] > dot[x] for own in found.values()) for x in ("fitness", "converged")
        }
        rows = [
            {
                "Formula": f"`{each['metric']}`",
                "The race's fitness": f"{each['fitness']:.4f}",
                "Converged": f"{each['converged']:.4f}",
                "With fresh seeds": f"{each['fresh']:.4f}",
                "Lead, 95%": "{:+.4f} ± {:.4f}".format(*each["lead"]) if "lead" in each else "",
            }
            for each in [dot | {"metric": "dot(u, v)"}]
            + [found[x["metric"]] | x for x in cell["confirmed"]]
        ]
        blocks += [
            f"**{_place(cell)}**, at {cell['population']} × {cell['generations']}, trained "
            f"{cell['trained']:,} formulas, of which {cell['distinct']:,} are distinct. Of the "
            f"best {len(found)} of those, {above['fitness']} pass the dot product in fitness, and "
            f"{above['converged']} once converged.",
            markdown(rows),
        ]
    return "\n\n".join(blocks) or "Not measured."


def _flags(settings: dict[str, Any]) -> str:
    return " ".join(f"--{name}={value}" for name, value in settings.items())
