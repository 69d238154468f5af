"""Plain searches as a user runs them: a command, timed from outside."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

import smgjax
from experiments.blending import logs
from experiments.core.cells import RUNS
from experiments.core.generated import write_log
from experiments.timing.apart import apart, peak_gb
from smgjax import SearchResult
from smgjax.ranking.measures import ndcg


def timed(out: Path, **flags: Any) -> dict[str, Any]:
    """Any earlier run in `out` is removed first."""
    shutil.rmtree(out, ignore_errors=True)
    words = [f"--{name}={value}" for name, value in flags.items()]
    command = [sys.executable, "-m", "smgjax", "search", "--json", f"--out={out}", *words]
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        said = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"blend: the search failed: {' '.join(words)}")
    costs = {"seconds": time.perf_counter() - began, "peak_gb": peak_gb(usage)}
    return costs | summary(SearchResult.from_dict(json.loads(said)))


def summary(result: SearchResult) -> dict[str, Any]:
    verdict = result.verdict
    assert verdict is not None and result.blend is not None
    tested = {x.metric: ndcg(x.test) for x in (*result.contenders, *result.references) if x.test}
    single = verdict.single.baseline if verdict.single else result.winner.metric
    return {
        "winner": result.winner.metric,
        "validation": ndcg(result.winner.validation),
        "test": ndcg(result.winner.test),
        "outcome": verdict.outcome,
        "dot": tested.get(verdict.baseline),
        "over_dot": verdict.interval,
        "single": single,
        "over_single": verdict.single and verdict.single.interval,
        "tested": tested,
        "formulas": result.trained,
        "converged": result.blend.converged,
        "notices": result.notices,
    }


def run_folder(name: str, budget: int, seed: int) -> Path:
    return RUNS / "blend" / f"{name}-{budget}-{seed}"


def on_log(name: str, budget: int, seed: int) -> dict[str, Any]:
    found = timed(
        run_folder(name, budget, seed), **logs.flags_of(name), time_budget=budget, seed=seed
    )
    return {"log": name, "budget": budget, "seed": seed, **found}


def at_scale(rows: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as place:
        apart(write_log, path := Path(place, "orders.csv"), rows)
        return {"rows": rows, **timed(Path(place, "run"), data=path)}


def on_noise(seed: int) -> dict[str, Any]:
    """Each of the demo's users keeps their number of items, and gets items drawn uniformly."""
    pairs = logs.dataset("demo").all_pairs().toarray()
    redrawn = csr_array(np.random.default_rng(seed).permuted(pairs, axis=1))
    with tempfile.TemporaryDirectory() as out:
        return summary(smgjax.search(redrawn, out=out, seed=seed, progress=False))
