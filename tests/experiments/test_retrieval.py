"""The retrieval experiments, for real, on generated data."""

import json

import numpy as np
import pytest

from experiments import retrieval
from experiments.lecture import folding, searches
from experiments.lecture.site import Site


@pytest.fixture
def part(tmp_path, monkeypatch):
    monkeypatch.setattr(searches, "apart", lambda run, *given: run(*given) | {"peak_gb": 0})

    def run(name, **flags):
        table = retrieval.run(name, Site(tmp_path, tmp_path, smoke=True, **flags))
        return table, {p.stem: json.loads(p.read_text()) for p in tmp_path.glob("retrieval/*.json")}

    return run


def test_the_large_search_reranks_a_pool(part):
    table, cells = part("million")
    assert (
        "Formulas rerank the top 20 by cosine, unless they are blends."
        in cells["million"]["result"]["notices"]
    )
    assert "300 documents" in table


@pytest.mark.slow
def test_the_table_of_models(part):
    table, cells = part("models", models=["text-bm25", "text-projections", "log-autoencoder"])
    for cell in cells.values():
        assert f"{max(cell['result']['results'][0]['test'].values()):.4f}" in table
    assert len(cells) == 3


@pytest.mark.slow
def test_positives_alone_fold_communities_together(part):
    assert folding.foreign_share(np.tile([0, 60], (120, 1))) == 0.5
    alone, *others = (share for (share,) in part("folding")[1]["folding"]["shares"].values())
    assert alone > 0.1 > max(others)
