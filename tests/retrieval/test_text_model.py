"""`--text_model` with a published model, which is downloaded from Hugging Face."""

import json

import numpy as np
import pytest

import smgjax
from smgjax.datasets.retrieval import embedding
from tests.retrieval import shelf as oracle

pytestmark = pytest.mark.slow

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
DOCUMENTS = {
    "pets": "Kittens and puppies need their vaccinations early.",
    "money": "The central bank raised its interest rate again.",
    "space": "A rocket carried the probe towards Jupiter.",
    "food": "Knead the dough, and bake the loaf for an hour.",
}
QUESTIONS = {
    "pets": "caring for young cats",
    "money": "inflation policy",
    "space": "missions to other planets",
    "food": "how to make bread",
}
"""None shares a word that counts with its answer."""


@pytest.fixture(autouse=True)
def nothing_encoded_yet(tmp_path, monkeypatch):
    pytest.importorskip("sentence_transformers")
    monkeypatch.setattr(embedding, "cache_folder", tmp_path.joinpath)


def test_a_new_question_finds_its_answer_by_meaning(shelf, tmp_path):
    documents = oracle.texts(shelf["data"], "corpus") | DOCUMENTS
    settings = {"documents": documents, "text_model": MODEL, "metric": "cos(u, v)"}
    smgjax.fit(shelf["data"], out=tmp_path / "run", fixed_epochs=1, progress=False, **settings)
    for name, question in QUESTIONS.items():
        (answer,) = smgjax.recommend(tmp_path / "run", query=question, k=1).recommendations
        assert answer.items == (name,)


@pytest.mark.parametrize(("part", "file"), [("queries", "queries"), ("documents", "corpus")])
def test_vectors_are_those_that_come_with_nfcorpus(real_data, part, file):
    lines = (real_data / "nfcorpus" / f"{file}.jsonl").read_text().splitlines()
    texts = {r["_id"]: f"{r.get('title', '')} {r['text']}" for r in map(json.loads, lines)}
    with np.load(real_data / "nfcorpus" / f"minilm_{part}.npz") as stored:
        ids, expected = stored["ids"][:20], stored["vectors"][:20].astype(np.float32)
    found = embedding.encode(MODEL, [texts[each] for each in ids], queries=part == "queries")
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(found, expected, atol=1e-3)
