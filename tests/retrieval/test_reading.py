"""Judgements, texts and vectors, as users have them."""

import gzip
import random
import shutil
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import smgjax
from smgjax import SmgjaxError
from smgjax.datasets.config import DataConfig
from smgjax.datasets.load import load
from smgjax.datasets.retrieval import pools
from smgjax.inputs import tokens
from tests.datasets.logs import ODD
from tests.retrieval import shelf as oracle


def opened(data, **flags):
    return load(data, DataConfig(**flags))


def judgements(shelf):
    found = oracle.qrels(shelf["data"], "train", "dev", "test")
    return [(q, d, grade) for q in found for d, grade in found[q].items()]


def one_file(shelf, path, form="{} 0 {} {}\n", head="", rows=None):
    path.write_text(head + "".join(form.format(*row) for row in rows or judgements(shelf)))
    return shelf | {"data": path}


def test_a_beir_folder_keeps_its_split_and_its_grades(shelf, tmp_path):
    dataset = opened(**shelf)
    summary = dataset.summary()
    assert (summary.users, summary.items, summary.train, summary.test) == (60, 90, 300, 300)
    assert "Queries      60" in summary.describe() and "cold" not in summary.describe()
    assert (dataset.train.max(), dataset.test[40, 40], dataset.test[40, 46]) == (1, 3, 1)
    archive = shutil.make_archive(tmp_path / "a", "zip", shelf["data"].parent, shelf["data"].name)
    assert opened(**shelf | {"data": archive}).fingerprint() == dataset.fingerprint()


def test_bm25_is_lucenes(shelf):
    found = opened(**shelf).lexical
    np.testing.assert_allclose(found, oracle.bm25(shelf["data"]), rtol=1e-5)


def test_terms():
    assert list(tokens(["A cat"], "trigraphs", "none")) == [["#a#", "#ca", "cat", "at#"]]
    assert list(tokens(["The cats RUNNING", ""], "words", "english")) == [["cat", "run"], []]
    assert list(tokens(["The cats"], "words", "none")) == [["the", "cats"]]


@pytest.mark.parametrize(
    ("name", "form", "head"),
    [
        ("a.txt", "{}\tQ0\t{}\t{}\r\n", "\ufeff"),
        ("a.tsv", "{}\t{}\t{}\n", "query-id\tcorpus-id\tscore\n"),
        ("a.csv", "{1};{0};{2}\n\n", "My judgements\nDocID;QID;Relevance\n"),
    ],
)
def test_judgements_in_any_form_and_order_give_the_same_data(shelf, tmp_path, name, form, head):
    clean = opened(**one_file(shelf, tmp_path / "clean.txt"))
    rows = [*judgements(shelf)[::-1], ("q0", "d1", 0), ("q0", "d0", 1)]
    other = opened(**one_file(shelf, tmp_path / name, form, head, rows))
    assert other.fingerprint() == clean.fingerprint()
    assert other.dropped == {"not relevant": 1, "repeated pair": 1}


def test_judgements_are_never_read_as_a_log(shelf, tmp_path):
    with pytest.raises(SmgjaxError, match="need the queries and documents"):
        smgjax.data(one_file(shelf, tmp_path / "a.txt")["data"])


def test_few_queries_are_each_tested_once_and_never_learned_from_then(shelf, tmp_path):
    flags = one_file(shelf, tmp_path / "a.txt")
    folds = opened(**flags).folds()
    parts = np.array([[p.sum(axis=1) > 0 for p in (f.train, f.validation, f.test)] for f in folds])
    assert parts.shape == (5, 3, 60)
    assert (parts.sum(axis=1) == 1).all() and (parts[:, 2].sum(axis=0) == 1).all()
    assert parts[0].sum(axis=1).tolist() == [29, 19, 12]
    assert (
        len(opened(**flags, folds=1).folds()) == len(opened(**flags, test_share=0.3).folds()) == 1
    )


def test_texts_and_vectors_in_any_form_give_the_same_data(shelf, tmp_path):
    folder, flags = shelf["data"], one_file(shelf, tmp_path / "a.txt")
    queries, documents = oracle.texts(folder, "queries"), oracle.texts(folder, "corpus")
    clean = opened(**flags, queries=folder / "queries.jsonl", documents=folder / "corpus.jsonl")
    rows = "".join(f"{name}\t{text}\r\n\r\n" for name, text in reversed(queries.items()))
    (tmp_path / "q.tsv.gz").write_bytes(gzip.compress(f"\ufeffqid\ttext\r\n{rows}".encode()))
    pd.DataFrame(documents.items(), columns=["ID", "Text"]).to_csv(
        tmp_path / "d.csv", sep=";", index=False
    )
    (query_ids, u), (ids, v) = oracle.vectors(folder, "query"), oracle.vectors(folder, "document")
    np.save(tmp_path / "v.npy", v)
    (tmp_path / "ids.txt").write_text("\r\n".join(ids) + "\r\n\r\n")
    files = {"document_vectors": tmp_path / "v.npy", "document_ids": tmp_path / "ids.txt"}
    files |= {"queries": tmp_path / "q.tsv.gz", "documents": tmp_path / "d.csv"}
    mapped = opened(**flags | files)
    frame = pd.DataFrame(judgements(shelf), columns=["query", "document", "grade"])
    arrays = {"query_vectors": dict(zip(query_ids, u, strict=True)), "document_vectors": (ids, v)}
    held = opened(frame, queries=queries, documents=documents, **arrays)
    assert clean.fingerprint() == mapped.fingerprint() == held.fingerprint()
    assert not mapped.vectors.items.flags.owndata


@pytest.mark.parametrize(
    ("side", "change", "message"),
    [
        ("query", lambda ids, x: (ids[1:], x[1:]), "no vector for 'q0'. Its ids are 'q1'"),
        ("document", lambda ids, x: (ids[:-1], x[:-1]), "no vector for 'd89'"),
        ("document", lambda ids, x: (ids, x[:, :7]), "8 dimensions, and --document_vectors has 7"),
        ("document", lambda ids, x: (ids[1:], x), "90 vectors, but 89 ids"),
        ("query", lambda ids, x: (["q1", *ids[1:]], x), "more than one vector for 'q1'"),
        ("query", lambda ids, x: (ids, np.where(x == x[3, 2], np.nan, x)), "NaN .* for 'q3'"),
        ("query", lambda ids, x: x, "--query_ids"),
        ("query", lambda ids, x: (ids, x[:, 0]), r"shape \(60,\)"),
        ("query", lambda ids, x: None, "go together"),
    ],
)
def test_bad_vectors_are_named(shelf, side, change, message):
    with pytest.raises(SmgjaxError, match=message):
        opened(**shelf | {f"{side}_vectors": change(*oracle.vectors(shelf["data"], side))})


def test_a_judged_document_outside_the_collection_is_named_or_counted(shelf, tmp_path):
    flags = one_file(shelf, tmp_path / "a.txt", rows=[*judgements(shelf), ("q0", "gone", 1)])
    with pytest.raises(SmgjaxError, match="not in the collection: 'gone'"):
        opened(**flags)
    assert opened(**flags, skip_bad_rows=True).dropped == {"document not in the collection": 1}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"_id": "q0", "text": "a"}\n{"_id"', "Line 2 of q.txt is not JSON"),
        (b"q0 has no tab", "Line 1 of q.txt needs an id and a text"),
        (b"q0\ta\n\nq0\tb", "Line 3 of q.txt gives 'q0' a second text"),
        (b"q0\t\xe9", "--encoding"),
        (b"q0\ta", "no text: 'q1', .* and 54 more"),
    ],
)
def test_bad_texts_are_named(shelf, tmp_path, content, message):
    (tmp_path / "q.txt").write_bytes(content)
    with pytest.raises(SmgjaxError, match=message):
        opened(**shelf, queries=tmp_path / "q.txt")


def test_a_pool_is_the_top_by_cosine_and_by_bm25_or_a_run(shelf, tmp_path):
    cosines, lexical = oracle.cosines(shelf["data"]), oracle.bm25(shelf["data"])
    shortlist = opened(**shelf, pool=4).shortlist
    for row, by_cosine, by_words in zip(shortlist, cosines, lexical, strict=True):
        top, listed = set(np.argsort(-by_cosine)[:4]), set(row[row >= 0])
        bar = np.sort(by_words)[-4]
        assert top | set(np.flatnonzero(by_words > bar + 1e-5)) <= listed
        assert all(by_words[each] > bar - 1e-5 for each in listed - top)
    lines = [f"q{q} Q0 d{d} 1 {d} mine\n" for q in range(60) for d in (7, 30, 5)]
    (tmp_path / "run").write_text("".join(lines))
    given = opened(**shelf, pool_run=tmp_path / "run", pool=2)
    assert given.ranked.tolist() == [[7, 30]] * 60
    (tmp_path / "run").write_text("".join(lines[3:]))
    with pytest.raises(SmgjaxError, match="no line for these judged queries: 'q0'"):
        opened(**shelf, pool_run=tmp_path / "run")


def test_a_pool_is_built_in_the_memory_of_one_block(monkeypatch):
    monkeypatch.setattr(pools, "_SCORES_AT_ONCE", 2**18)
    rng = np.random.default_rng(0)
    vectors = tuple(rng.standard_normal((rows, 4), np.float32) for rows in (200, 50_000))
    tracemalloc.start()
    pools.leading(vectors, None, 10)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8e6  # A number for each pair would take 40 MB.


def test_texts_may_be_records_as_beirs_loader_gives_them(shelf):
    texts = oracle.texts(shelf["data"], "corpus")
    records = {name: {"title": "", "text": text} for name, text in texts.items()}
    assert opened(**shelf, documents=records).fingerprint() == opened(**shelf).fingerprint()
    with pytest.raises(SmgjaxError, match="must be a string"):
        opened(**shelf, documents=dict.fromkeys(texts, 3))


def test_a_validation_share_is_refused_where_the_data_has_its_own(shelf):
    with pytest.raises(SmgjaxError, match="--validation_share does not apply"):
        opened(**shelf, validation_share=0.5)


@pytest.mark.parametrize("seed", range(40))
def test_odd_bytes_in_any_file_give_data_or_a_short_message(shelf, tmp_path, seed):
    draw, folder = random.Random(seed), shutil.copytree(shelf["data"], tmp_path / "shelf")
    lines = (f"q{q} Q0 d{d} 1 {d / 7} x\n" for q in range(60) for d in range(3))
    (folder / "run.txt").write_text("".join(lines))
    flags = {"query_vectors": "query.npz", "document_vectors": "document.npz"}
    name = ["corpus.jsonl", "queries.jsonl", "qrels/dev.tsv", "query.npz", "run.txt"][seed % 5]
    flags |= {"pool_run": name} if name == "run.txt" else {}
    content = (folder / name).read_bytes()
    for _ in range(draw.choice([1, 2, 6])):
        place = draw.randint(0, draw.choice([200, len(content)]))
        content = content[:place] + draw.choice(ODD) + content[place + draw.choice([0, 1, 5]) :]
    (folder / name).write_bytes(content)
    try:
        dataset = opened(folder, **{flag: folder / file for flag, file in flags.items()})
    except SmgjaxError as error:
        assert 0 < len(str(error)) < 2_000
    else:
        assert dataset.summary().train > 0
