"""The benchmark's result files as Markdown."""

from pathlib import Path
from typing import Any

from experiments.core.machine import Machine
from experiments.core.tables import markdown
from smgjax.runs import files
from smgjax.runs.tables import to_rows
from smgjax.verdict.records import Evaluation

_COLUMNS = {
    "pytorch": "Tuned PyTorch",
    "yardstick": "Yardstick",
    "geometric": "PyTorch Geometric",
    "implicit": "`implicit` BPR",
}


def _rows(results: Path, kind: str) -> list[dict[str, Any]]:
    return [files.read_json(path) for path in sorted((results / "speed").glob(f"{kind}-*.json"))]


def _work(row: dict[str, Any]) -> str:
    return f"{row['data']}, {'LightGCN' if row['layers'] else 'plain tables'}"


def _cell(timing: dict[str, Any] | None) -> str:
    if timing is None:
        return "–"
    quality = "extrapolated" if timing["ndcg"] is None else f"{timing['ndcg']:.4f}"
    seconds = timing["seconds"]
    return f"{seconds:{'.3g' if seconds < 100 else ',.0f'}} s ({quality})"


def _ratios(row: dict[str, Any]) -> dict[str, str]:
    return {
        f"÷ {title}": f"**{row['smgjax']['seconds'] / row[name]['seconds']:.2f}**"
        for name, title in (("pytorch", "tuned PyTorch"), ("yardstick", "yardstick"))
        if name in row
    }


def _variant(row: dict[str, Any], name: str) -> str:
    seconds = row[name]["seconds"]
    return f"{seconds:.3g} s, {seconds / row['smgjax']['seconds']:.2f} ×"


def _machines(rows: list[dict[str, Any]]) -> str:
    return "; ".join(sorted({Machine(**row["smgjax"]["machine"]).describe() for row in rows}))


def candidates(results: Path) -> str:
    rows = _rows(results, "candidates")
    table = [
        {
            "Work": _work(row),
            "Formulas × epochs": f"{row['count']} × {row['epochs']}",
            "smgjax": _cell(row["smgjax"]),
            **_ratios(row),
            **{title: _cell(row.get(name)) for name, title in _COLUMNS.items()},
        }
        for row in rows
    ]
    variants = [
        {
            "Work": _work(row),
            **{
                title: _variant(row, name)
                for name, title in (("wide", "Wide language"), ("pure", "Pure JAX, 6 formulas"))
                if name in row
            },
        }
        for row in rows
        if "wide" in row
    ]
    return f"{markdown(table)}\n\n{markdown(variants)}\n\nMeasured on {_machines(rows)}."


def search(results: Path) -> str:
    rows = _rows(results, "search")
    table = [
        {
            "Search": f"{row['data']}, 50 × {row['generations']}",
            "Trained": str(row["smgjax"]["trained"]),
            "Search time": f"{row['smgjax']['search_seconds']:.0f} s",
            "A candidate": f"{row['smgjax']['seconds']:.3g} s",
            **_ratios(row),
            "Peak memory": f"{row['smgjax']['peak_gb']:.2f} GB",
        }
        for row in rows
    ]
    return f"{markdown(table)}\n\nMeasured on {_machines(rows)}."


def finalists(results: Path) -> str:
    """What the longest search found."""
    rows = _rows(results, "search")
    found = max(rows, key=lambda row: row["generations"])["smgjax"]["finalists"] if rows else []
    table = to_rows([Evaluation(**each) for each in found])
    return markdown([row | {"metric": f"`{row['metric']}`"} for row in table])


def memory(results: Path) -> str:
    table = [
        {
            "Generated pairs": f"{row['pairs']:,}",
            "In flight": str(row["in_flight"]),
            "20 steps": f"{row['steps_seconds']:.1f} s",
            "2,000 users ranked": f"{row['ranking_seconds']:.1f} s",
            "Peak memory": f"{row['peak_gb']:.1f} GB",
        }
        for row in _rows(results, "growth")
    ]
    lines = [
        f"A search with a population of 50 on Gowalla peaked at {row['peak_gb']:.1f} GB."
        for row in _rows(results, "population")
    ]
    return "\n\n".join([markdown(table), *lines])
