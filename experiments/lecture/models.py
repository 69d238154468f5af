"""Every model of the lecture under its default settings, beside the reference models."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import numpy as np

import smgjax
from experiments.core.tables import markdown
from experiments.lecture.site import Site, read_cell
from smgjax import EvaluateResult
from smgjax.datasets.dataset import Dataset
from smgjax.datasets.parts import Vectors
from smgjax.models.autoencoders import Hashing
from smgjax.runs.tables import to_rows

BITS = 128
_HAMMING = {"dimensions": BITS, "metric": "dot(u, v)"}
_PROJECTIONS = "text-projections"

ROWS: dict[str, tuple[str, dict[str, Any]]] = {
    "text-popularity": ("The most often relevant, whatever the query", {"baseline": "popularity"}),
    "text-bm25": ("BM25", {"baseline": "bm25"}),
    "text-frozen": ("`frozen` all-MiniLM-L6-v2", {"encoder": "frozen"}),
    "text-autoencoder": ("`autoencoder`", {"encoder": "autoencoder"}),
    "text-vae": ("`vae`", {"encoder": "vae"}),
    "text-hashing": (f"`hashing`, {BITS} bits", {"encoder": "hashing", **_HAMMING}),
    _PROJECTIONS: (f"Random projections, {BITS} bits", {"encoder": "frozen", **_HAMMING}),
    "text-dssm": ("`dssm`", {"encoder": "dssm"}),
    "text-dssm-hard": ("`dssm`, hard negatives", {"encoder": "dssm", "negative_sampling": "hard"}),
    "text-siamese": ("`siamese`", {"encoder": "siamese"}),
    "log-popularity": ("Popularity", {"baseline": "popularity"}),
    "log-wals": ("WALS", {"baseline": "wals"}),
    "log-autoencoder": ("`autoencoder`", {"encoder": "autoencoder"}),
    "log-vae": ("`vae`", {"encoder": "vae"}),
    "log-dnn": ("`dnn`", {"encoder": "dnn"}),
    "log-dnn-hard": ("`dnn`, hard negatives", {"encoder": "dnn", "negative_sampling": "hard"}),
}


def projected(dataset: Dataset, bits: int) -> Dataset:
    """The signs of random projections of the rows that hashing reads, in the vectors' place."""
    usual = Hashing()
    assert dataset.texts is not None
    known, *rows = dataset.texts.bags(usual.terms, usual.vocabulary)
    planes = np.random.default_rng(0).normal(size=(len(known.terms), bits))
    queries, documents = (np.where(each @ planes > 0, 1, -1).astype(np.float32) for each in rows)
    return dataclasses.replace(dataset, vectors=Vectors(queries, documents))


def run(site: Site) -> None:
    for name in site.models or ROWS:
        site.cell(name, functools.partial(_evaluate, site, name))


def _evaluate(site: Site, name: str) -> dict[str, Any]:
    settings: dict[str, Any] = ROWS[name][1] | (
        {"dimensions": 8, "epochs": 2} if site.smoke else {}
    )
    dataset = site.texts if name.startswith("text") else site.log
    if name == _PROJECTIONS:
        dataset = projected(dataset, settings["dimensions"])
    return {"result": smgjax.evaluate(dataset, progress=False, **settings).to_dict()}


def table(results: Path) -> str:
    tables: dict[str, list[dict[str, str]]] = {}
    for name, (title, _) in ROWS.items():
        if cell := read_cell(results, name):
            result = EvaluateResult.from_dict(cell["result"])
            (row,) = to_rows(result.results)
            metric = row.pop("metric")
            shown = {"model": title, "formula": f"`{metric}`" * ("(" in metric)}
            shown |= {"trained with": "", **row}
            tables.setdefault(result.data, []).append(shown)
    blocks = (f"**{data}**\n\n{markdown(rows)}" for data, rows in tables.items())
    return "\n\n".join(blocks) or markdown([])
