"""Time and peak memory of `load` on a generated log, in several file formats.

    python -m experiments.loading

Each file is loaded in a new process, whose peak is its own. Run it on an idle machine.
"""

import importlib.metadata
import tempfile
import time
from pathlib import Path
from typing import Any

from absl import app, flags

from experiments.core.cells import RESULTS, save
from experiments.core.generated import power_law_log
from experiments.core.machine import this_machine
from experiments.core.tables import markdown
from experiments.timing.apart import apart
from smgjax.datasets.config import DataConfig
from smgjax.datasets.load import load
from smgjax.runs import files

_RESULT = "loading.json"
_NUMBERS = "u AS user_id, i AS item_id, 1 + t % 5 AS rating, t AS timestamp"
_DATED = "u AS user_id, i AS item_id, make_timestamp(t * 1000000) AS timestamp"
_WORDS = """md5(u::VARCHAR) AS customer_id, 'SKU-' || i AS product_id,
    strftime(make_timestamp(t * 1000000), '%d/%m/%Y %H:%M') AS order_date"""
# File name: its columns, the options of DuckDB's COPY, and the settings of `load`.
_CASES: dict[str, tuple[str, str, dict[str, Any]]] = {
    "numbers.csv": (_NUMBERS, "FORMAT csv", {}),
    "numbers.csv.gz": (_NUMBERS, "FORMAT csv", {"split": "last", "k_core": 5, "min_rating": 2}),
    "quoted.csv": (_WORDS, "FORMAT csv, FORCE_QUOTE *", {"split": "time"}),
    "dated.parquet": (_DATED, "FORMAT parquet", {"split": "time"}),
}


def write_files(folder: Path, rows: int) -> dict[str, Any]:
    """The same distinct pairs in each format, among a tenth as many users."""
    import duckdb

    from smgjax.datasets.staging import literal

    log = power_law_log(rows // 10, rows // 50, rows)
    with duckdb.connect() as db:
        db.register("log", {"u": log.users, "i": log.items, "t": log.times})
        for name, (columns, options, _) in _CASES.items():
            db.execute(f"COPY (SELECT {columns} FROM log) TO {literal(folder / name)} ({options})")
    return {"rows": rows}


def measure(path: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """Loads, splits and summarises one file."""
    began = time.perf_counter()
    summary = load(path, DataConfig(**settings)).summary()
    return {
        "file": path.name,
        "settings": settings,
        "file_mb": round(path.stat().st_size / 1e6),
        **{name: getattr(summary, name) for name in ("rows", "users", "items", "pairs")},
        "seconds": time.perf_counter() - began,
    }


def table(results: Path) -> str:
    if not (results / _RESULT).exists():
        return markdown([])
    found = files.read_json(results / _RESULT)
    rows = [
        {
            "File": f"`{each['file']}`",
            "Rows": f"{each['rows']:,}",
            "MB": str(each["file_mb"]),
            "Flags": " ".join(f"`--{k}={v}`" for k, v in each["settings"].items()) or "None",
            "Seconds": f"{each['seconds']:.1f}",
            "Peak memory": f"{each['peak_gb']:.1f} GB",
        }
        for each in found["loads"]
    ]
    return f"{markdown(rows)}\n\nMeasured on {found['machine']}, with DuckDB {found['duckdb']}."


def main(_: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        apart(write_files, Path(folder), flags.FLAGS.rows)
        loads = [apart(measure, Path(folder) / name, case[2]) for name, case in _CASES.items()]
    facts = {"machine": this_machine().describe(), "duckdb": importlib.metadata.version("duckdb")}
    save(RESULTS / _RESULT, {**facts, "loads": loads})
    print(table(RESULTS))


if __name__ == "__main__":
    flags.DEFINE_integer("rows", 10_000_000, "Rows in the log.", lower_bound=10_000)
    app.run(main)
