"""The plain search's winners, served: how fast, how large, and how true to their test figures.

    python -m experiments.serving --database=DATABASE online-retail gowalla scifact

It needs the `benchmark` extra, `psql`, and a database with pgvector whose schema `benchmark` it may
replace. What has finished is kept.
"""

import dataclasses
import functools
import runpy
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags
from scipy.sparse import csr_array, csr_matrix

import smgjax
from experiments.blending import logs, searches
from experiments.core import files
from experiments.core.cells import RESULTS, kept
from experiments.core.tables import markdown
from experiments.owning import als, collections
from smgjax.datasets.config import DataConfig
from smgjax.datasets.load import load
from smgjax.ranking.measures import ndcg
from smgjax.runs.model import read_model, write_model

_SEED, _REQUESTS, _BASKET, _TESTED_USERS = 1, 200, 5, 2000
_EXPORTS = ("numpy", "faiss", "torch", "pgvector")
_SQL = {
    "A known user": "recommend(%s, 10)",
    "A basket": "recommend_for(%s::text[], 10)",
    "A basket, half the items in stock": "recommend_for(%s::text[], 10, "
    "only_items => ARRAY(SELECT id FROM stock))",
    "Similar items": "similar(%s, 10)",
}


def _milliseconds(request: Callable[[Any], Any], arguments: Sequence[Any]) -> list[float]:
    """The median and the 99th percentile, after ten requests to warm up."""
    times = []
    for each in [*arguments[:10], *arguments]:
        began = time.perf_counter()
        request(each)
        times.append(1e3 * (time.perf_counter() - began))
    return np.percentile(times[10:], [50, 99]).tolist()


def _loaded(out: Path, database: str) -> Callable[..., list[str]]:
    import psycopg

    subprocess.run(["psql", "-X", f"--dbname={database}", "-f", out / "load.sql"], check=True)
    connection = psycopg.connect(database, autocommit=True)

    def ask(call: str, *arguments: Any) -> list[str]:
        """A statement, or a call of one of the export's functions."""
        query: Any = call if call[0].isupper() else f"SELECT item FROM benchmark.{call}"
        cursor = connection.execute(query, arguments)
        return [row[0] for row in cursor] if cursor.description else []

    return ask


def before_the_test(search: Path, out: Path, test: csr_array) -> Path:
    """A copy of a search that may offer the test pairs, which it otherwise hides as seen."""
    saved = read_model(shutil.copytree(search, out))
    padded = test.copy()
    padded.resize(saved.seen.shape)  # Users whom a filter dropped have rows too.
    seen = csr_array(saved.seen.sign() > padded, dtype=np.float32)
    write_model(out, dataclasses.replace(saved, seen=seen))
    return out


def on_log(name: str, database: str) -> dict[str, Any]:
    """The model is the one that a verdict tested. `experiments.blend figures` may have left it."""
    budget, reading = logs.LOGS[name].budget, logs.flags_of(name)
    run = searches.run_folder(name, budget, _SEED)
    winner = smgjax.search(**reading, time_budget=budget, seed=_SEED, out=run).winner
    with tempfile.TemporaryDirectory() as scratch:
        smgjax.data(**reading, out=(split := (place := Path(scratch)) / "split"))
        rows, test = als.read(split, "train", "validation"), als.read(split, "test")
        run = before_the_test(run, place / "run", logs.dataset(name).test)
        began = time.perf_counter()
        written = smgjax.recommend(run, k=als.K, out=place / "lists.csv").counts["known"]
        rate = written / (time.perf_counter() - began)
        rng = np.random.default_rng(0)
        tested = test["user"].unique().tolist()
        whole = smgjax.recommend(run, users=tested, k=als.K).recommendations
        lists = {each.user: each.items for each in whole}
        some = rng.permutation(tested)[:_TESTED_USERS].tolist()
        figures = {"recommend": {"all": als.scored(lists, test)}}
        figures["recommend"]["some"] = als.scored({each: lists[each] for each in some}, test)
        for to in _EXPORTS:
            result = smgjax.export(run, to=to, out=place / to, k=als.K, schema="benchmark")
            if to == "pgvector":
                ask = _loaded(place / to, database)
                own = {user: ask("recommend(%s, %s)", user, als.K) for user in some}
            else:
                model = runpy.run_path(str(place / to / "recommender.py"))["Recommender"](
                    place / to
                )
                own = {user: model.recommend(user, als.K)["items"] for user in some}
            facts = {x: getattr(result, x) for x in ("loss", "basket_loss", "megabytes")}
            figures[to] = {"some": als.scored(own, test), **facts}
        times = _latencies(smgjax.Recommender(run), ask, rows, rng)
    facts = {"winner": winner.metric, "test": ndcg(winner.test), "lists_a_second": rate}
    return {"log": name, "figures": figures, "milliseconds": times, **facts}


def _latencies(model: smgjax.Recommender, ask: Any, rows: Any, rng: Any) -> dict[str, Any]:
    from threadpoolctl import threadpool_limits

    rival = als.trained(rows)
    numbers = rng.choice(len(rival.users), _REQUESTS).tolist()
    baskets = [rng.permutation(rival.pairs[each].indices)[:_BASKET] for each in numbers]
    half = np.sort(rng.permutation(len(rival.items))[::2])
    stock, width = rival.items[half].tolist(), len(rival.items)
    ask("CREATE TEMPORARY TABLE stock AS SELECT unnest(%s::text[]) AS id", stock)

    def for_basket(own: Any, **more: Any) -> Any:
        row = csr_matrix((np.ones(len(own), np.float32), own, [0, len(own)]), (1, width))
        return rival.model.recommend(0, row, recalculate_user=True, **more)

    def at_its_best(request: Any, arguments: Any) -> list[float]:
        """Its threads can wait on those of BLAS, so it is also timed with one."""
        with threadpool_limits(1):
            alone = _milliseconds(request, arguments)
        found = min(alone, _milliseconds(request, arguments))
        time.sleep(0.5)  # They go on spinning for a while.
        return found

    named = [rival.items[each].tolist() for each in baskets]
    requests: Any = zip(
        (rival.users[numbers].tolist(), named, named, [each[0] for each in named]),
        (
            model.recommend,
            model.recommend_for,
            functools.partial(model.recommend_for, only=stock),
            model.similar,
        ),
        (numbers, baskets, baskets, [int(each[0]) for each in baskets]),
        (
            lambda user: rival.model.recommend(user, rival.pairs[user]),
            for_basket,
            functools.partial(for_basket, items=half),
            rival.model.similar_items,
        ),
        strict=True,
    )
    return {
        kind: {
            "implicit": at_its_best(theirs, by_number),
            "python": _milliseconds(ours, by_id),
            "sql": _milliseconds(functools.partial(ask, call), by_id),
        }
        for (kind, call), (by_id, ours, by_number, theirs) in zip(
            _SQL.items(), requests, strict=True
        )
    }


def on_scifact(database: str) -> dict[str, Any]:
    """The test queries are asked as new ones, of the models that the test ranked by."""
    place, rows = collections.folder("scifact"), []
    dataset = load(place, DataConfig(**collections.SCIFACT_MODELS))
    assert dataset.texts is not None
    queries = np.flatnonzero(np.diff(dataset.test.indptr))
    for row in files.read_json(RESULTS / "given/scifact.json")["rows"]:
        if not row["title"].startswith(("The ", "all-MiniLM")):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            judged, run, out = (Path(scratch, each) for each in ("qrels.tsv", "run", "out"))
            judged.write_text((place / "qrels/train.tsv").read_text())
            texts = {
                "queries": place / "queries.jsonl",
                "documents": next(place.glob("corpus.jsonl*")),
            }
            flags: Any = {"folds": 1, **texts, **collections.SCIFACT_MODELS}
            smgjax.fit(judged, metric=row["metric"], out=run, **flags)
            smgjax.export(run, to="pgvector", out=out, schema="benchmark")
            ask = _loaded(out, database)
            (names,) = ask("SELECT model -> 'models' AS names FROM benchmark.smgjax_export")
        models = [dataset.embeddings[each] for each in names or list(dataset.embeddings)[:1]]
        found: dict[str, dict[str, float]] = {}

        def search(query: int, ask: Any = ask, models: Any = models, found: Any = found) -> None:
            first, *more = (str(each.users[query].tolist()) for each in models)
            call = "search(%s, %s::vector, 10, more_vectors => %s::text[]::vector[])"
            items = ask(call, dataset.texts.queries[query], first, more)  # type: ignore[union-attr]
            found[str(dataset.user_ids[query])] = {x: -float(n) for n, x in enumerate(items)}

        times = _milliseconds(search, queries.tolist())
        served = collections.by_trec_eval(place, found)
        rows.append(
            {"title": row["title"], "test": row["test"], "sql": served, "milliseconds": times}
        )
    return {"rows": rows}


def _cells(results: Path) -> list[dict[str, Any]]:
    paths = (results / "serving" / f"{name}.json" for name in logs.LOGS)
    return [files.read_json(each) for each in paths if each.exists()]


def _both(times: Sequence[float]) -> str:
    return "{:.2f} / {:.2f}".format(*times)


def latency(results: Path) -> str:
    rows = [
        {
            "Log": logs.LOGS[cell["log"]].title,
            "Request": kind,
            "`implicit`": _both(own["implicit"]),
            "`Recommender`": _both(own["python"]),
            "Its median over `implicit`'s": f"{own['python'][0] / own['implicit'][0]:.1f}",
            "PostgreSQL": _both(own["sql"]),
        }
        for cell in _cells(results)
        for kind, own in cell["milliseconds"].items()
    ]
    rates = [f"{x['lists_a_second']:,.0f} on {logs.LOGS[x['log']].title}" for x in _cells(results)]
    if not rows:
        return "Not measured."
    return (
        f"{markdown(rows)}\n\n`recommend --out` writes these many users' lists a second, the "
        f"opening of the model included: {', and '.join(rates)}. "
        f"Measured on {_cells(results)[0]['machine']}."
    )


def fidelity(results: Path) -> str:
    rows = []
    for cell in _cells(results):
        title = logs.LOGS[cell["log"]].title
        for way, own in cell["figures"].items():
            exported = "loss" in own
            rows.append(
                {
                    "Log": f"{title}, test {cell['test']:.4f}",
                    "Served by": f"`{way}`",
                    "All test users": "" if exported else f"{own['all']:.4f}",
                    f"Up to {_TESTED_USERS:,} of them": f"{own['some']:.4f}",
                    "Printed loss: users, baskets": f"{own['loss']:.4f}, {own['basket_loss']:.4f}"
                    if exported
                    else "",
                    "Size": f"{own['megabytes']:,.0f} MB" if exported else "",
                }
            )
    return markdown(rows) if rows else "Not measured."


def hybrids(results: Path) -> str:
    if not (path := results / "serving/scifact.json").exists():
        return "Not measured."
    return markdown(
        [
            {
                "Model": row["title"],
                "Test nDCG@10": f"{row['test']:.4f}",
                "From `smgjax.search` in SQL": f"{row['sql']:.4f}",
                "ms, median / 99th percentile": _both(row["milliseconds"]),
            }
            for row in files.read_json(path)["rows"]
        ]
    )


TABLES = {"latency": latency, "fidelity": fidelity, "hybrids": hybrids}


def main(words: list[str]) -> None:
    for name in words[1:]:
        measure: Any = on_scifact if name == "scifact" else functools.partial(on_log, name)
        kept(RESULTS / "serving" / f"{name}.json", functools.partial(measure, flags.FLAGS.database))
    print("\n\n".join(table(RESULTS) for table in TABLES.values()))


if __name__ == "__main__":
    flags.DEFINE_string("database", None, "As psql takes it.", required=True)
    app.run(main)
