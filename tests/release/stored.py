"""Makes the run folders of today's format, once: `python -m tests.release.stored`."""

import contextlib
import json
import shutil
from pathlib import Path

import numpy as np

import smgjax
from smgjax.runs.files import FORMAT
from tests.blending import logs
from tests.commands import small

HOME = Path(__file__).with_name("formats")

_SMALL = {"dimensions": 8, "epochs": 6, "batch_size": 128, "k": 5, "progress": False}
SEARCH = _SMALL | {"population": 8, "generations": 2, "proxy_epochs": 1, "seeds": 2}
SEARCH |= {"loss": "bpr", "rate": 0.02, "finalists": 2}
UNFINISHED = _SMALL | {"method": "es", "recipe": "fast", "population": 6, "generations": 3}
UNFINISHED |= {"proxy_epochs": 2, "verdict": False}
FIT = _SMALL | {"encoder": "dnn", "metric": "learned(2) * cos(hadamard(weights, u), v)"}

ASKED = {"search": {"users": ["u0", "u7", "nobody"]}, "fit": {"history": ["i1", "i2", "i3"]}}


def _make():
    small.write_log(Path("log.csv"))
    smgjax.search("log.csv", out="search", **SEARCH)
    smgjax.search("log.csv", out="unfinished", **UNFINISHED | {"generations": 1})
    smgjax.fit("log.csv", out="fit", **FIT)
    smgjax.evaluate("log.csv", out="evaluate", baseline="popularity", **_SMALL)
    for name in ("result.json", "model.npz"):
        Path("unfinished", name).unlink()
    for path in [*Path().glob("*/report.html"), *Path().glob("*/.lock")]:
        path.unlink()
    smgjax.export("search", out="export")
    for path in Path("export").iterdir():  # An export is read by its own code, and renewed by ours.
        if path.name != "export.json":
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    smgjax.export("search", to="pgvector", out="pgvector")
    Path("pgvector/export.json").unlink()
    _write_answers(ASKED)


BLEND = logs.SEARCH | {"signals": "neighbours,trend,ease,graph,follows"}
EVERY_SIGNAL = (
    "z(wals(factors=4, recent=5)) + 0.4 * asinh(z(neighbours(top=5))) - 0.3 * z(popularity)"
    " + z(trend) + z(own) + 0.1 * history * z(graph) + z(ease(top=5)) + z(near(top=5))"
    " + z(follows(top=5)) + z(spectral(cos(u, v), rank=4)) + z(mf(dimensions=4, epochs=2))"
)
OF_QUERIES = "z(dense) + z(feedback) + z(similar_queries) + z(co_relevance)"
ASKED_OF_BLENDS = ASKED | {"queries": {"vector": [1, 0, 0.5, 0]}}


def _make_blends():
    logs.write(Path("log.csv"), logs.rows(users=60, items=30, each=8))
    smgjax.search("log.csv", out="search", **BLEND)
    smgjax.fit("log.csv", out="fit", metric=EVERY_SIGNAL, repeats=True)
    rng, ids = np.random.default_rng(0), [f"x{n}" for n in range(20)]
    Path("qrels.txt").write_text(
        "".join(f"q{x} 0 {y} 1\n" for x in ids for y in rng.choice(ids, 2))
    )
    vectors = {"query_vectors": ([f"q{x}" for x in ids], rng.normal(size=(20, 4)))}
    vectors["document_vectors"] = ids, rng.normal(size=(20, 4))
    smgjax.fit("qrels.txt", out="queries", metric=OF_QUERIES, **vectors)
    smgjax.export("fit", to="pgvector", out="pgvector", sample=5)
    for pattern in ("*/report.html", "*/.lock", "qrels.txt", "pgvector/export.json"):
        for path in Path().glob(pattern):
            path.unlink()
    _write_answers(ASKED_OF_BLENDS)


def _write_answers(asked):
    answers = {
        run: smgjax.recommend(run, k=3, **own).to_dict()["recommendations"]
        for run, own in asked.items()
    }
    Path("answers.json").write_text(json.dumps(answers) + "\n")


if __name__ == "__main__":
    for name, make in ((str(FORMAT), _make), (f"{FORMAT}-blend", _make_blends)):
        if not (folder := HOME / name).exists():
            folder.mkdir(parents=True)
            with contextlib.chdir(folder):
                make()
