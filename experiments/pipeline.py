"""A large generated log, from its file to a verdict to PostgreSQL, by a user's commands.

    python -m experiments.pipeline --database=DATABASE

It needs `psql` on the path, and a database with pgvector whose schema `pipeline` it may replace.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags

from experiments.core import files
from experiments.core.cells import RESULTS, save
from experiments.core.generated import power_law_log
from experiments.core.machine import this_machine
from experiments.core.tables import markdown
from experiments.timing.apart import apart, peak_gb
from smgjax import SearchResult

_RESULT = "pipeline.json"
_TASTES, _LOYALTY = 100, 0.8


def write_log(path: Path, rows: int) -> dict[str, Any]:
    """Users and items follow power laws, and most of a user's items are of the user's own taste."""
    import duckdb

    log = power_law_log(rows // 25, rows // 100, rows)
    loyal = np.random.default_rng(0).random(rows) < _LOYALTY
    items = np.where(loyal, log.items // _TASTES * _TASTES + log.users % _TASTES, log.items)
    with duckdb.connect() as db:
        db.register("log", {"u": log.users, "i": items})
        named = db.sql("SELECT 'c' || u AS customer, printf('%07d', i) AS sku FROM log")
        named.write_csv(str(path))
    return {"rows": rows}


def timed(name: str, *command: Any) -> dict[str, Any]:
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        said = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"pipeline: {name} failed.")
    seconds = time.perf_counter() - began
    print(said, flush=True)
    return {"step": name, "seconds": seconds, "peak_gb": peak_gb(usage), "said": said}


def measure(place: Path, rows: int, budget: float, database: str) -> dict[str, Any]:
    log, run, out = place / "orders.csv", place / "run", place / "export"
    apart(write_log, log, rows)
    smgjax, psql = (sys.executable, "-m", "smgjax"), ("psql", "-XAt", f"--dbname={database}")
    search = "search", "--method=race", f"--data={log}", f"--time_budget={budget}", f"--out={run}"
    export = "export", run, "--to=pgvector", "--schema=pipeline", f"--out={out}"
    steps = [
        timed("smgjax search", *smgjax, *search),
        timed("smgjax export", *smgjax, *export),
        timed("psql", *psql, "-f", out / "load.sql"),
    ]
    result = SearchResult.read(run)
    assert result.verdict is not None
    data = files.read_json(run / "config.json")["data"]
    return {
        **{name: data[name] for name in ("rows", "users", "items")},
        "time_budget": budget,
        "steps": [{k: v for k, v in step.items() if k != "said"} for step in steps],
        "trained": result.trained,
        "notices": result.notices,
        "verdict": result.verdict.sentences[0],
        "agreement": steps[-1]["said"].strip(),
        "machine": this_machine().describe(),
        "load_average": os.getloadavg()[2],
    }


def table(results: Path) -> str:
    if not (results / _RESULT).exists():
        return markdown([])
    found = files.read_json(results / _RESULT)
    steps = [
        {
            "Step": f"`{each['step']}`",
            "Seconds": f"{each['seconds']:,.0f}",
            "Peak memory": f"{each['peak_gb']:.1f} GB",
        }
        for each in found["steps"]
    ]
    head = (
        "{rows:,} rows of {users:,} users and {items:,} items, with `--time_budget={time_budget:g}`"
        ", on {machine} at a load average of {load_average:.1f}. The search trained {trained:,} "
        "candidates."
    ).format(**found)
    said = [*found["notices"], found["verdict"], found["agreement"]]
    quoted = "\n>\n".join("> " + line.replace("*", r"\*") for line in said)
    return "\n\n".join([head, markdown(steps), quoted])


def main(_: list[str]) -> None:
    given = flags.FLAGS
    with tempfile.TemporaryDirectory() as place:
        found = measure(Path(place), given.rows, given.time_budget, given.database)
    save(RESULTS / _RESULT, found)
    print(table(RESULTS))


if __name__ == "__main__":
    flags.DEFINE_string("database", None, "As psql takes it.", required=True)
    flags.DEFINE_integer("rows", 5_000_000, "Rows in the log.", lower_bound=100_000)
    flags.DEFINE_float("time_budget", 1800, "Of the search.")
    app.run(main)
