"""Which fields make a text, what its words are, and when a query is itself a document."""

import csv
import gzip
import json
import runpy
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import smgjax
from smgjax import SmgjaxError
from smgjax.inputs import Inputs, Vocabulary, tokens
from tests.retrieval import shelf as oracle
from tests.retrieval.test_reading import judgements, one_file, opened

NUMBERS = range(20)
JUDGED = pd.DataFrame({"query": [f"q{n}" for n in NUMBERS], "document": [f"d{n}" for n in NUMBERS]})
QUERIES = {f"q{n}": f"thing{n}" for n in NUMBERS}
PRODUCTS = [(f"d{n}", f"Name {n}", f"All about thing{n}, and more") for n in range(20, -1, -1)]
WHOLE = [f"{title} {text}" for _, title, text in PRODUCTS]


def scores(flags, **settings):
    found = smgjax.evaluate(**flags, **settings, progress=False).results
    return [each.test["ndcg@10"] for each in found]


def arguments(judged_self=False):
    """Each query is the closest document to itself, and its answer is the next."""
    documents = {f"q{n}": {"title": "Motion" * (n % 2), "text": f"aa{n} bb{n}"} for n in NUMBERS}
    documents |= {f"d{n}": {"text": f"aa{n} but not so"} for n in NUMBERS}
    own, answers = np.eye(20, 21), np.eye(20, 21) + np.eye(21)[20]
    return {
        "data": JUDGED.assign(document=JUDGED["query"]) if judged_self else JUDGED,
        "queries": {f"q{n}": f"aa{n}  bb{n}" for n in NUMBERS},
        "documents": documents,
        "query_vectors": (list(QUERIES), own),
        "document_vectors": (list(documents), np.vstack([own, answers])),
        "folds": 1,
    }


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"pool": 3},
        {"queries": None, "documents": None},
        {"queries": {f"q{n}": f"Aa{n} BB{n}" for n in NUMBERS}},
    ],
)
def test_a_query_does_not_find_itself(change):
    flags = arguments() | change
    dataset = opened(**flags)
    assert any("also documents" in each and ": 20 (" in each for each in dataset.notices)
    assert not (dataset.shortlist == np.arange(20)[:, None]).any()
    baseline = ["bm25"] if dataset.texts else []
    assert set(scores(flags, metric="cos(u, v)", baseline=baseline)) == {1}


def test_an_equal_id_alone_drops_nothing_and_nor_does_a_relevant_copy():
    flags = arguments()
    flags["documents"] |= dict.fromkeys(QUERIES, "another text")
    assert scores(flags, metric="cos(u, v)") == [pytest.approx(1 / np.log2(3))]
    ids, rows = flags["document_vectors"]
    moved = {"queries": None, "documents": None, "document_vectors": (ids, rows + 0.1)}
    assert opened(**flags | moved).selves is None
    assert scores(arguments(judged_self=True), metric="cos(u, v)") == [1]


@pytest.mark.parametrize("pool", [0, 3])
def test_a_known_query_is_not_served_itself(tmp_path, pool):
    smgjax.fit(out=tmp_path / "run", fixed_epochs=1, progress=False, pool=pool, **arguments())
    (answer,) = smgjax.recommend(tmp_path / "run", users="q4", k=1).recommendations
    smgjax.export(tmp_path / "run", to="numpy", out=tmp_path / "export")
    exported = runpy.run_path(str(tmp_path / "export/recommender.py"))["Recommender"]()
    assert list(answer.items) == exported.recommend("q4", 1)["items"] == ["d4"]


_CHINESE = (
    "苹果 电脑 电话 火车 飞机 学校 医院 银行 音乐 足球 天气 咖啡 熊猫 长城 历史 数学 法律 狗 茶 雪"
)


@pytest.mark.parametrize(
    ("query", "document", "words"),
    [
        ("请问{}怎么样", "这是一篇关于{}的文章。", _CHINESE),
        ("{}について教えて", "これは{}の記事です", "りんご パソコン 電話 電車 コーヒー"),
        ("{}는 어때요", "이것은 {}에 관한 글", "사과 컴퓨터 전화 기차 학교"),
        ("อยากรู้เรื่อง{}", "บทความ{}ใหม่", "กาแฟ ฟุตบอล โทรศัพท์ ธนาคาร ดนตรี"),
        ("{} क्या है", "यह {} पर लेख", "पानी किताब गाड़ी चाय रोटी"),
        ("请问{}怎么样", "关于{}的文章", "iPhone Linux GPU 5G running"),
        ("what is {}", "关于{}的文章", "iPhone Linux GPU 5G running"),
    ],
)
def test_bm25_finds_the_one_shared_word_in_any_script(query, document, words):
    words = words.split()
    flags = {
        "data": JUDGED[: len(words)],
        "queries": {f"q{n}": query.format(word) for n, word in enumerate(words)},
        "documents": {f"d{n}": document.format(word) for n, word in enumerate(words)},
    }
    dataset = opened(**flags)
    assert dataset.lexical.argmax(axis=1).tolist() == list(range(len(words)))
    assert not dataset.notices
    if len(words) == 20:
        assert scores(flags, baseline="bm25") == [1]
        _, asked, found = dataset.texts.bags("trigraphs", 10_000)
        assert (asked @ found.T).toarray().argmax(axis=1).tolist() == list(NUMBERS)


def test_a_saved_vocabulary_keeps_its_way_of_cutting_words():
    assert list(tokens(["熊猫 cats"], "words", "english", True)) == [["熊", "猫", "熊猫", "cat"]]
    wide, usual = tokens(["\uff27\uff30\uff35のｶﾒﾗ", "gpuのカメラ"], "words", "english", True)
    assert wide == usual
    cutting = Inputs(vocabulary=Vocabulary("words", "none", ["熊猫", "大熊猫"], [1, 1], True))
    arrays = cutting.to_arrays()
    assert Inputs.from_arrays(arrays).vocabulary.counts(["大熊猫"]).indices.tolist() == [0]
    facts = json.loads(arrays["inputs"].tobytes())
    del facts["vocabulary"]["any_script"], facts["query_prompt"], facts["document_prompt"]
    released = Inputs.from_arrays({"inputs": np.frombuffer(json.dumps(facts).encode(), np.uint8)})
    assert released.vocabulary.counts(["大熊猫"]).indices.tolist() == [1]


def test_queries_that_share_no_word_with_their_documents_get_a_notice():
    (notice,) = opened(JUDGED, queries=QUERIES, documents={n: t for n, t, _ in PRODUCTS}).notices
    assert "Only 0% of the queries share a word" in notice


def test_fields_that_are_not_read_are_named_and_can_be_chosen(tmp_path):
    records = {n: {"title": t, "description": d, "price": 3} for n, t, d in PRODUCTS}
    path = tmp_path / "d.jsonl"
    path.write_text("".join(json.dumps({"_id": n} | each) + "\n" for n, each in records.items()))
    for documents in path, records:
        flags = {"data": JUDGED, "queries": QUERIES, "documents": documents}
        notice = opened(**flags).notices[0]
        assert "not read: 'description'. " in notice
        assert notice.endswith("--document_fields=title,description.")
        chosen = opened(**flags, document_fields="Title, description")
        assert chosen.texts.documents == WHOLE and not chosen.notices
        with pytest.raises(SmgjaxError, match=r"no field 'body'.*'title', 'description', 'price'"):
            opened(**flags, document_fields="title,body")
    assert opened(JUDGED, queries=QUERIES, documents=path).read_as[-1] == (
        "d.jsonl: texts from 'title', and not from 'description', 'price'"
    )
    with pytest.raises(SmgjaxError, match=r"no text under a usual name.*'ask'.*--query_fields"):
        opened(JUDGED, queries={n: {"ask": t} for n, t in QUERIES.items()}, documents=path)


@pytest.mark.parametrize(
    ("head", "form"),
    [
        ("", '{},{},"{}"\n'),
        ("sku,title,text\n", '{},{},"{}"\n'),
        ("\ufeffSKU;Title;Description\r\n", "{};{};{}\r\n"),
        ("ean13,title,text\n", '{},{},"{}"\n'),
        ("Artikel|Name|Kurze Beschreibung\n", "{}|{}|{}\n"),
        ("Our products, May 2024\n\nsku;title;text\n", "{};{};{}\n;;\n"),
        ("Products,,\ncode,name,about\n", '{},{},"{}"\n'),
        ("sku,title,text\n", '{},{},"{}"\nsku,title,text\n'),
        ("\ufeffsku;title;text\r\n", "{};{};{}\r\n\ufeffsku;title;text\r\n"),
        (",title,id,text\n", '7,{1},{0},"{2}"\n'),
    ],
)
def test_a_header_is_never_a_document(tmp_path, head, form):
    (tmp_path / "d.csv").write_bytes((head + "".join(form.format(*p) for p in PRODUCTS)).encode())
    dataset = opened(JUDGED, queries=QUERIES, documents=tmp_path / "d.csv")
    assert dataset.item_ids.tolist() == [name for name, _, _ in PRODUCTS]
    assert dataset.texts.documents == WHOLE
    assert bool(dataset.notices) == ("Artikel" in head or "code" in head)


def test_lists_and_empty_cells_add_no_words_of_their_own():
    records = {n: {"title": np.nan, "text": [title, text]} for n, title, text in PRODUCTS}
    assert opened(JUDGED, queries=QUERIES, documents=records).texts.documents == WHOLE


def test_quotes_in_a_tsv_are_text_unless_they_enclose_the_ids(tmp_path):
    frame, path = pd.DataFrame(PRODUCTS, columns=["id", "title", "text"]), tmp_path / "d.tsv"
    frame.to_csv(path, sep="\t", index=False, quoting=csv.QUOTE_ALL)
    assert opened(JUDGED, queries=QUERIES, documents=path).texts.documents == WHOLE
    path.write_text("".join(f'{name}\t"{title}\n' for name, title, _ in PRODUCTS))
    assert opened(JUDGED, queries=QUERIES, documents=path).texts.documents[-1] == '"Name 0'


@pytest.mark.parametrize(
    ("name", "save", "message"),
    [
        ("d.tsv", lambda f, p: f.assign(text="a\nb").to_csv(p, sep="\t"), "Line 3 .* goes on"),
        ("d.tsv", lambda f, p: f.assign(title="a\nb").to_csv(p, sep="\t"), "Line 3 .* goes on"),
        ("d.json", lambda f, p: f.to_json(p, orient="records"), "one JSON list"),
        ("d.json", lambda f, p: f.to_json(p, orient="records", indent=2), "one JSON list"),
        ("d.pkl", lambda f, p: f.to_pickle(p), "not read from a file like d.pkl"),
        ("d.csv", lambda f, p: f.to_csv(p, encoding="utf-16-le"), "--encoding=utf-16"),
    ],
)
def test_texts_in_another_form_get_a_message_that_names_it(tmp_path, name, save, message):
    save(pd.DataFrame(PRODUCTS, columns=["id", "title", "text"]), tmp_path / name)
    with pytest.raises(SmgjaxError, match=message):
        opened(JUDGED, queries=QUERIES, documents=tmp_path / name)


def test_a_judged_first_row_is_a_document_and_columns_can_be_chosen(tmp_path):
    path, judged = tmp_path / "d.tsv", JUDGED.assign(document="apple")
    path.write_text("apple\tred fruit\npear\tgreen fruit\n")
    assert len(opened(judged, queries=QUERIES, documents=path).item_ids) == 2
    with pytest.raises(SmgjaxError, match="fields have no names"):
        opened(judged, queries=QUERIES, documents=path, document_fields="text")
    path.write_text("id\tprice\tname\tabout\napple\t3\tApple\tred fruit\n")
    chosen = opened(judged, queries=QUERIES, documents=path, document_fields="about,name")
    assert chosen.texts.documents == ["red fruit Apple"]


def test_a_command_that_trains_says_which_judgements_were_dropped(shelf, tmp_path):
    rows = [*judgements(shelf), ("q0", "gone", 1), ("q1", "d0", "high"), ("q2", "d1", 0)]
    flags = one_file(shelf, tmp_path / "a.qrels", rows=rows) | {"skip_bad_rows": True, "folds": 1}
    result = smgjax.evaluate(**flags, baseline="popularity", progress=False)
    (notice,) = (each for each in result.notices if "ropped" in each)
    assert f"Of {len(rows)} rows" in notice
    for reason in "unreadable rating", "not relevant", "document not in the collection":
        assert f"1 ({reason})" in notice


def test_a_query_in_two_given_parts_is_named(shelf, tmp_path):
    (tmp_path / "qrels").mkdir()
    for part, queries in ("train", range(10)), ("test", range(9, 20)):
        (tmp_path / f"qrels/{part}.tsv").write_text("".join(f"q{n} 0 d{n} 1\n" for n in queries))
    notices = opened(**shelf | {"data": tmp_path}).notices
    assert any("more than one of the given parts: 1, such as 'q9'" in each for each in notices)


@pytest.mark.parametrize("flag", ["documents", "document_ids", "pool_run"])
def test_one_huge_line_is_refused_before_it_is_read(shelf, tmp_path, flag):
    (tmp_path / "huge.gz").write_bytes(gzip.compress(b"a" * 2**22) * 1536)  # 6 GiB
    opened(**shelf)
    tracemalloc.start()
    with pytest.raises(SmgjaxError, match="has a line past the limit of 1,000,000 characters"):
        opened(**shelf, **{flag: tmp_path / "huge.gz"})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**25


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float64"])
def test_torch_tensors_are_read_whatever_their_type_and_gradient(shelf, fitted, dtype):
    torch = pytest.importorskip("torch")

    (queries, u), (documents, v) = (oracle.vectors(shelf["data"], s) for s in ("query", "document"))
    tensors = [torch.tensor(x, dtype=getattr(torch, dtype), requires_grad=True) for x in (u, v)]
    given = {
        "query_vectors": dict(zip(queries, tensors[0], strict=True)),
        "document_vectors": (documents, tensors[1]),
    }
    for found, exact in zip(opened(**shelf | given).vectors.arrays, (u, v), strict=True):
        np.testing.assert_allclose(found, exact, rtol=2**-8, atol=1e-6)
    (answer,) = smgjax.recommend(fitted(fixed_epochs=1), vector=tensors[1][7], k=1).recommendations
    assert answer.items == ("d7",)
