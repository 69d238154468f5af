"""The benchmark's result files as Markdown."""

import statistics
from pathlib import Path
from typing import Any

from experiments.core.machine import Machine
from experiments.core.tables import markdown
from smgjax.runs import files

_COLUMNS = {
    "pytorch": "Tuned PyTorch",
    "yardstick": "Yardstick",
    "geometric": "PyTorch Geometric",
    "implicit": "`implicit` BPR",
}
_ROUTES = {
    "smgjax": "Kernels",
    "wide": "Kernels, wide language",
    "cores": "`--kernels=jax`",
    "vmap": "`--schedule=vmap`",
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
    return f"{markdown(table)}\n\nMeasured on {_machines(rows)}."


def routes(results: Path) -> str:
    table = [
        {
            "Work": _work(row),
            "Route": title,
            "smgjax": _cell(row[name]),
            **_ratios(row | {"smgjax": row[name]}),
        }
        for row in _rows(results, "candidates")
        for name, title in _ROUTES.items()
        if name in row and "wide" in row
    ]
    return markdown(table)


def seeds(results: Path) -> str:
    table = []
    for row in _rows(results, "candidates"):
        runs = row["seeds"]["runs"] if "seeds" in row else []
        for key, title in {"training_seconds": "Training", "seconds": "With ranking"}.items():
            ours, theirs = ([run[name][key] for run in runs] for name in ("smgjax", "by_hand"))
            if ratios := sorted(a / b for a, b in zip(ours, theirs, strict=True)):
                spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
                table.append(
                    {
                        "Five seeds": title,
                        "smgjax": f"{statistics.median(ours):.1f} s",
                        "Plain JAX": f"{statistics.median(theirs):.1f} s",
                        "Ratio": f"**{statistics.median(ratios):.2f}** ({spread})",
                    }
                )
    return markdown(table)


def gpu(results: Path) -> str:
    if not (path := results / "speed" / "gpu.json").exists():
        return "**It has not been run.**"
    found = files.read_json(path)
    gaps, rows = found["agreement"], found["populations"]
    timings = [
        (f"{_work(row)}, {title}", row["smgjax"][key], row["pytorch"]["seconds"])
        for row in rows
        for key, title in {"seconds": "first 50", "compiled_seconds": "next 50"}.items()
    ]
    lines = [
        f"Over {gaps['trainings']} trainings, the GPU's vectors are within {gaps['vectors']:.2%} "
        f"of the CPU's, and its NDCG@20 within {gaps['ndcg']:.4f}. The check allows "
        f"{gaps['most']['vectors']:.0%} and {gaps['most']['ndcg']}."
    ]
    if whole := found.get("search"):
        timings.append(("The paper's search", whole["seconds"], rows[0]["pytorch"]["seconds"]))
        lines.append(
            f"The paper's search of 100 generations trained {whole['trained']:,} candidates in "
            f"**{whole['search_seconds']:.0f} s**, with its compilation."
        )
    table = [
        {
            "Work": work,
            "A candidate": f"{1000 * ours:.0f} ms",
            "Tuned PyTorch": f"{1000 * theirs:.0f} ms",
            "Throughput": f"**{theirs / ours:.1f} ×**",
        }
        for work, ours, theirs in timings
    ]
    return f"{markdown(table)}\n\n{' '.join(lines)} Measured on {_machines(rows)}."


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
