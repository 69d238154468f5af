"""`--text_model` with all-MiniLM-L6-v2, against the library's own encoding."""

import contextlib
import hashlib
import json
import runpy
import sqlite3

import numpy as np
import pandas as pd
import pytest

import smgjax
from smgjax import SmgjaxError
from smgjax.datasets.retrieval import embedding
from smgjax.inputs import TextModel
from tests.retrieval.test_reading import opened

pytestmark = pytest.mark.slow

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
PAIRS = {  # Only the meaning joins a query with its document.
    "feline pet": "The cat sleeps on the sofa.",
    "automobile repair": "A mechanic fixed the car's engine.",
    "baking": "Knead the dough and put the bread in the oven.",
    "astronomy": "Telescopes show distant stars and planets.",
    "soccer": "The striker scored a goal in the football match.",
    "influenza": "She has a fever and a cough from the flu.",
}
QUERIES = {f"q{number}": text for number, text in enumerate(PAIRS)}
DOCUMENTS = {f"d{number}": text for number, text in enumerate(PAIRS.values())}
JUDGED = pd.DataFrame({"query": list(QUERIES), "document": list(DOCUMENTS)})
FLAGS = {"data": JUDGED, "queries": QUERIES, "documents": DOCUMENTS, "text_model": MINILM}
PROMPTS = {"query_prompt": "query: ", "document_prompt": "passage: "}


@pytest.fixture(scope="module", autouse=True)
def library():
    return pytest.importorskip("sentence_transformers").SentenceTransformer(MINILM)


@pytest.fixture(autouse=True)
def encoded(tmp_path, monkeypatch):
    """An empty cache, and the texts that reach a model."""
    monkeypatch.setenv("SMGJAX_CACHE", str(tmp_path / "cache"))
    texts, embed = [], TextModel.embed
    monkeypatch.setattr(TextModel, "embed", lambda m, t, **k: texts.extend(t) or embed(m, t, **k))
    return texts


def of_prompts(dataset):
    return [each for each in dataset.notices if "--query_prompt" in each]


def test_each_text_is_encoded_once_as_the_library_does(library, encoded):
    vectors = opened(**FLAGS).vectors
    np.testing.assert_allclose(vectors.users, library.encode(list(PAIRS)), atol=1e-5)
    np.testing.assert_allclose(vectors.items, library.encode(list(PAIRS.values())), atol=1e-5)
    encoded.clear()
    opened(**FLAGS | {"documents": DOCUMENTS | {"d3": "something new"}})
    assert encoded == ["something new"]


def test_vectors_that_the_release_cached_are_found(tmp_path, encoded):
    (tmp_path / "cache/vectors").mkdir(parents=True)
    with contextlib.closing(sqlite3.connect(tmp_path / "cache/vectors/vectors.sqlite")) as db, db:
        db.execute("CREATE TABLE vectors (key PRIMARY KEY, vector)")
        for is_query, texts in (True, PAIRS), (False, PAIRS.values()):
            for text, row in zip(texts, np.eye(6, dtype=np.float32), strict=True):
                key = hashlib.sha256(json.dumps([[MINILM], is_query, text]).encode()).digest()
                db.execute("INSERT INTO vectors VALUES (?, ?)", [key, row.tobytes()])
    np.testing.assert_array_equal(opened(**FLAGS).vectors.items, np.eye(6))
    assert not encoded


def test_prompts_come_before_the_texts_and_have_their_own_place_in_the_cache(library):
    plain, prompted = opened(**FLAGS), opened(**FLAGS, **PROMPTS)
    queries = library.encode([f"query: {each}" for each in PAIRS])
    documents = library.encode([f"passage: {each}" for each in PAIRS.values()])
    np.testing.assert_allclose(prompted.vectors.users, queries, atol=1e-5)
    np.testing.assert_allclose(prompted.vectors.items, documents, atol=1e-5)
    assert plain.fingerprint() == opened(**FLAGS).fingerprint() != prompted.fingerprint()
    assert "registers no prompts" in of_prompts(opened(**FLAGS))[0]
    assert not of_prompts(prompted) and not of_prompts(opened(**FLAGS, query_prompt=""))
    with pytest.raises(SmgjaxError, match="are for a --text_model"):
        opened(**FLAGS | PROMPTS | {"text_model": None})


def test_a_run_serves_exports_and_transfers_with_its_prompts(library, tmp_path):
    run = tmp_path / "run"
    smgjax.fit(out=run, fixed_epochs=1, progress=False, **FLAGS, **PROMPTS)
    documents = library.encode([f"passage: {each}" for each in PAIRS.values()])
    for prompt, flags in ("query: ", {}), ("", {"query_prompt": ""}):
        (answer,) = smgjax.recommend(run, query="kitten", k=1, **flags).recommendations
        cosine = library.encode(f"{prompt}kitten") @ documents[0]
        assert (answer.items, answer.scores[0]) == (("d0",), pytest.approx(cosine, abs=1e-4))
    smgjax.export(run, to="numpy", out=tmp_path / "export")
    exported = runpy.run_path(str(tmp_path / "export/recommender.py"))["Recommender"]()
    np.testing.assert_allclose(
        exported.inputs.of_texts(["kitten"]), library.encode(["query: kitten"]), atol=1e-5
    )
    asked = FLAGS | {"text_model": None, "out": tmp_path / "other"}
    found = smgjax.evaluate(from_run=run, progress=False, **asked).results[0]
    assert found.test["ndcg@10"] == 1
    reading = json.loads((tmp_path / "other/config.json").read_text())["reading"]
    assert PROMPTS.items() <= reading.items()


def test_a_model_in_a_folder_is_known_by_its_files_and_uses_its_own_prompts(library, tmp_path):
    library.save(str(tmp_path / "model"), create_model_card=False)
    flags = FLAGS | {"text_model": tmp_path / "model"}
    assert of_prompts(opened(**flags))
    path = tmp_path / "model/config_sentence_transformers.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"prompts": {"query": "ask: "}}))
    changed = opened(**flags)
    queries = library.encode([f"ask: {each}" for each in PAIRS])
    np.testing.assert_allclose(changed.vectors.users, queries, atol=1e-5)
    assert not of_prompts(changed)


@pytest.mark.parametrize(("part", "file"), [("queries", "queries"), ("documents", "corpus")])
def test_vectors_are_those_that_come_with_nfcorpus(real_data, part, file):
    lines = (real_data / "nfcorpus" / f"{file}.jsonl").read_text().splitlines()
    texts = {r["_id"]: f"{r.get('title', '')} {r['text']}" for r in map(json.loads, lines)}
    with np.load(real_data / "nfcorpus" / f"minilm_{part}.npz") as stored:
        ids, expected = stored["ids"][:20], stored["vectors"][:20].astype(np.float32)
    chosen = [texts[each] for each in ids]
    found = embedding.encode(TextModel(MINILM), chosen, queries=part == "queries")
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(found, expected, atol=1e-3)
