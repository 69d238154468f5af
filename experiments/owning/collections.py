"""NFCorpus and SciFact. trec_eval scores every run file again."""

import os
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import smgjax
from experiments.core.tables import markdown
from smgjax.ranking.measures import ndcg

BUDGET = 120
SCIFACT_MODELS: dict[str, Any] = {
    "text_model": ["sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2"],
    "query_prompt": ["", "query: "],
    "document_prompt": ["", "passage: "],
}
_WEIGHTS = [float(f"{each:.2g}") for each in np.geomspace(0.0005, 0.2, 18)]
_TITLES = {
    "winner": "The winner",
    "unsupervised": "The best without judgements",
    "rrf": "Reciprocal rank fusion",
    "baseline": "Cosine, the baseline",
    "bm25": "BM25",
}


def folder(name: str) -> Path:
    return Path(os.environ["SMGJAX_DATA"], name)


def nfcorpus() -> dict[str, Any]:
    place = folder("nfcorpus")
    sides = {"query_vectors": "queries", "document_vectors": "documents"}
    return _searched(place, {flag: place / f"minilm_{x}.npz" for flag, x in sides.items()})


def scifact() -> dict[str, Any]:
    """The texts are encoded before the clock starts."""
    smgjax.data(place := folder("scifact"), **SCIFACT_MODELS)
    found = _searched(place, SCIFACT_MODELS)
    for own in zip(*SCIFACT_MODELS.values(), strict=True):
        found["rows"].append(_tuned_mix(place, dict(zip(SCIFACT_MODELS, own, strict=True))))
    return found


def _searched(place: Path, flags: dict[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as out:
        began = time.perf_counter()
        result = smgjax.search(place, out=out, time_budget=BUDGET, **flags)
        seconds, verdict = time.perf_counter() - began, result.verdict
        assert verdict is not None
        every = {each.metric: each for each in (*result.contenders, *result.references)}
        named = {"winner": result.winner, "unsupervised": verdict.unsupervised}
        named["rrf"] = next(each for metric, each in every.items() if metric.startswith("rrf"))
        named |= {"baseline": every[verdict.baseline], "bm25": every["z(lexical)"]}
        for metric, each in every.items():
            if metric.startswith("dense(cos(u, v), name=") and metric != verdict.baseline:
                named[f"dense-{metric.partition('=')[2][:-1]}"] = each
        rows = [
            _row(_TITLES.get(name, "Cosine"), each, place, Path(out, f"trec/{name}.run"))
            for name, each in named.items()
            if each
        ]
    return {"seconds": seconds, "rows": rows, "sentences": verdict.sentences}


def _tuned_mix(place: Path, model: dict[str, str]) -> dict[str, Any]:
    """BM25's weight is the best on validation of 18."""
    flags: Any = {"data": place, "progress": False, **model}
    mixes = [f"cos(u, v) + {weight} * lexical" for weight in _WEIGHTS]
    tried = smgjax.evaluate(metric=mixes, test=False, **flags).results
    with tempfile.TemporaryDirectory() as out:
        best = max(tried, key=lambda each: ndcg(each.validation)).metric
        (found,) = smgjax.evaluate(metric=best, out=out, **flags).results
        title = f"{model['text_model'].partition('/')[2]}, mixed with BM25"
        return _row(title, found, place, Path(out, found.run_file or ""))


def _row(title: str, found: smgjax.Evaluation, place: Path, run: Path) -> dict[str, Any]:
    import pytrec_eval

    return {
        "title": title,
        "metric": found.metric,
        "validation": ndcg(found.validation),
        "test": ndcg(found.test),
        "trec_eval": by_trec_eval(place, pytrec_eval.parse_run(run.read_text().splitlines())),
        "interval": found.comparison and found.comparison.interval,
    }


def by_trec_eval(place: Path, run: dict[str, dict[str, float]]) -> float:
    """Test nDCG@10."""
    import pytrec_eval

    judged: dict[str, dict[str, int]] = {}
    for line in (place / "qrels/test.tsv").read_text().splitlines()[1:]:
        query, document, grade = line.split()
        judged.setdefault(query, {})[document] = int(grade)
    found = pytrec_eval.RelevanceEvaluator(judged, {"ndcg_cut_10"}).evaluate(run)
    return sum(each["ndcg_cut_10"] for each in found.values()) / len(judged)


def table(cell: dict[str, Any]) -> str:
    rows = [
        {
            "Model": row["title"],
            "Test nDCG@10": f"{row['test']:.4f}",
            "By trec_eval": f"{row['trec_eval']:.4f}",
            "Gain, 95%": "{:+.4f} to {:+.4f}".format(*row["interval"]) if row["interval"] else "",
            "Formula": f"`{row['metric']}`",
        }
        for row in cell["rows"]
    ]
    took = f"The search took {cell['seconds']:.0f} s of its {BUDGET}, on {cell['machine']}."
    return f"{markdown(rows)}\n\n{took}"
