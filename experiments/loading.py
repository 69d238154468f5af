"""Time and peak memory of `load` on a generated log, in several file formats.

    python -m experiments.loading

Each file is loaded in a new process, so that imports are timed and the peak is its own.
"""

import concurrent.futures
import importlib.metadata
import json
import multiprocessing
import os
import platform
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from absl import app, flags

_ROWS = flags.DEFINE_integer("rows", 10_000_000, "Rows in the log.", lower_bound=10_000)
_OUT = flags.DEFINE_string(
    "out", str(Path(__file__).parent / "results" / "loading.json"), "Where the result goes."
)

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


def write_files(folder: Path, rows: int) -> None:
    """The same distinct pairs in each format, among a tenth as many users."""
    import duckdb

    from smgjax.datasets.planted import power_law_log
    from smgjax.datasets.staging import literal

    log = power_law_log(rows // 10, rows // 50, rows)
    with duckdb.connect() as db:
        db.register("log", {"u": log.users, "i": log.items, "t": log.times})
        for name, (columns, options, _) in _CASES.items():
            db.execute(f"COPY (SELECT {columns} FROM log) TO {literal(folder / name)} ({options})")


def measure(path: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """Imports the package, then loads, splits and summarises one file."""
    start = time.perf_counter()
    from smgjax.datasets.config import DataConfig
    from smgjax.datasets.load import load

    summary = load(path, DataConfig(**settings)).summary()
    seconds = time.perf_counter() - start
    usage = resource.getrusage(resource.RUSAGE_SELF)
    unit = 1 if sys.platform == "darwin" else 1024
    return {
        "file": path.name,
        "settings": settings,
        "file_mb": round(path.stat().st_size / 1e6),
        **{name: getattr(summary, name) for name in ("rows", "users", "items", "pairs")},
        "seconds": round(seconds, 1),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_gb": round(usage.ru_maxrss * unit / 1e9, 2),
        "load_average": round(os.getloadavg()[0], 1),
    }


def _in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main(_: list[str]) -> None:
    loads = []
    with tempfile.TemporaryDirectory() as folder:
        _in_new_process(write_files, Path(folder), _ROWS.value)
        for name, (_columns, _options, settings) in _CASES.items():
            loads.append(_in_new_process(measure, Path(folder) / name, settings))
            print(json.dumps(loads[-1]), flush=True)
    machine = {
        "processor": platform.machine(),
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        **{name: importlib.metadata.version(name) for name in ("duckdb", "numpy", "scipy")},
    }
    out = Path(_OUT.value)
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(json.dumps({"machine": machine, "loads": loads}, indent=2) + "\n")


if __name__ == "__main__":
    app.run(main)
