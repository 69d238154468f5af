"""Every request on a real PostgreSQL, against the loaded model; and loads under readers."""

import json
import subprocess
import time

import numpy as np
import pytest

import smgjax
from smgjax.runs.model import read_model
from tests.release.stored import HOME
from tests.retrieval import library
from tests.retrieval import shelf as oracle
from tests.retrieval.conftest import collection, with_every_signal  # noqa: F401
from tests.retrieval.test_blends import as_new
from tests.serving import own, shop, timed
from tests.serving.test_pgvector import load, server  # noqa: F401

# ruff: noqa: F811
EXACT = (
    "z(wals(alpha=20, factors=8, recent=5)) + 0.4 * asinh(z(neighbours(recent=5)))"
    " - 0.3 * z(popularity) + 0.3 * z(sqrt(trend)) + 0.2 * z(own(half_life=20))"
    " + 0.1 * history * z(ease(top=20, half_life=50)) + z(z(spectral(cos(u, v), rank=8)))"
    " + 0.2 * z(wals(-l1_distance(u, v), alpha=20, factors=8))"
    " - 0.3 * z(mf(l2_distance(u, v), dimensions=4, epochs=2))"
)
BASKETS = [["i3"], ["'; DROP TABLE x; --", "gone", "a,b", "i3", "a,b"], [], ["gone"]]


def literal(value):
    if isinstance(value, list | tuple):
        return f"ARRAY[{', '.join(map(literal, value))}]::text[]"
    return "'{}'".format(str(value).replace("'", "''"))


def ask(server, call, *arguments, **named):
    named = [f"{name} => {value}" for name, value in named.items()]
    rows = server.rows(f"SELECT * FROM {call}({', '.join([*map(literal, arguments), *named])})")
    assert [each["rank"] for each in rows] == [*range(1, len(rows) + 1)]
    return [each["item"] for each in rows]


def assert_as_the_model(found, expected, k):
    """`expected` is longer. Items may change places where their scores are the same."""
    assert len(found) == len({*found}) == min(k, len(expected.items))
    scores = expected.scores or range(len(expected.items))
    of = dict(zip(expected.items, scores, strict=True))
    np.testing.assert_allclose([of[x] for x in found], scores[: len(found)], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    "metric", [EXACT, "z(graph) + z(ease)", "z(trend)", shop.DISTANCE, shop.L1]
)
def test_baskets_similar_items_and_filters(server, fitted, blended, metric, tmp_path):
    of_signals = "z(" in metric
    run = blended(metric, repeats=metric == EXACT) if of_signals else fitted(metric)
    result, _ = load(server, run, tmp_path, **{} if of_signals else {"depth": 40})
    assert result.basket_loss < 1e-4
    model, stock = smgjax.Recommender(run), read_model(run).item_ids.tolist()[::3]
    for only, exclude in (None, None), (stock, stock[:2]), (stock[:12], None), ([], None):
        filters = {"k": 1000, "only": only, "exclude": exclude}
        named = {
            f"{n}_items": literal(filters[n]) for n in ("only", "exclude") if filters[n] is not None
        }
        for basket in BASKETS:
            found = ask(server, "smgjax.recommend_for", basket, k=8, **named)
            assert_as_the_model(found, model.recommend_for(basket, **filters), 8)
        for item in "a,b", "gone":
            found = ask(server, "smgjax.similar", item, k=8, **named)
            assert_as_the_model(found, model.similar(item, **filters), 8)
        for user in "O'Neil\\", "nobody":
            found = ask(server, "smgjax.recommend", user, k=4, **named)
            assert_as_the_model(found, model.recommend(user, **filters), 4)
    found = ask(server, "smgjax.recommend_for", ["i3", "i9", "i1"], ages="'{0,40,40}'")
    assert_as_the_model(found, model.recommend_for(["i3", "i9", "i1"], k=99, ages=[0, 40, 40]), 10)
    said = server.psql("-c", "SELECT smgjax.recommend_for('{i3,gone}')").stderr
    assert "does not know these items of the history: {gone}" in said


def test_an_approximation_is_measured_before_and_on_the_server(
    server, blended, tmp_path, monkeypatch
):
    monkeypatch.setattr("smgjax.serving.stand_ins.ROW_LENGTH", 12)
    result = smgjax.export(
        blended("z(graph) + z(ease)", repeats=False), to="pgvector", out=tmp_path
    )
    assert result.loss == 0 and 0.02 < result.basket_loss < 0.6
    assert "cannot compute graph, ease" in result.describe()
    printed = server.psql("-f", tmp_path / "load.sql").stdout
    assert float(printed.split()[-3]) == pytest.approx(result.basket_loss, abs=2e-3)


@pytest.mark.parametrize(
    ("metric", "serving"),
    [("-l2_norm(larger(u, v))", "rerank"), ("-l2_distance(larger(u, unit(u)), v)", "index")],
)
def test_an_operator_that_sql_lacks_costs_baskets_alone(server, fitted, metric, serving, tmp_path):
    run = fitted(metric, operators=(own.LARGER,))
    result = smgjax.export(run, to="pgvector", out=tmp_path, operators=own.LARGER)
    assert (result.serving, result.loss) == (serving, 0) and 0 < result.basket_loss < 0.6
    printed = server.psql("-f", tmp_path / "load.sql").stdout
    assert "100.00%" in printed
    assert float(printed.split()[-3]) == pytest.approx(result.basket_loss, abs=2e-3)


def vector(numbers):
    return f"'{json.dumps(list(numbers))}'::vector"


def test_a_blend_answers_new_queries(server, collection, with_every_signal, tmp_path):
    assert load(server, with_every_signal, tmp_path)[1] == 1
    model = smgjax.Recommender(with_every_signal)
    for query in range(300, 306):
        text, vectors, runs = as_new(collection, query)
        text = f"The {text.upper()}'s; DROP"
        named = {"query_vector": vector(vectors["first"]), "runs": literal(json.dumps(runs))}
        named |= {"more_vectors": f"ARRAY[{vector(vectors['second'])}]"}
        found = ask(server, "smgjax.search", text, **named)
        assert_as_the_model(found, model.search(text, vectors, 50, runs=runs), 10)
    assert_as_the_model(ask(server, "smgjax.similar", "d3"), model.similar("d3", 50), 10)
    done = server.psql("-c", "SELECT smgjax.search('a', '[1, 2]')", check=False)
    assert "with these dimensions: [12, 8]" in done.stderr


@pytest.mark.parametrize("metric", ["cos(u, v) + 0.1 * lexical", "cos(u, v)", "bm25"])
def test_a_formula_of_vectors_and_bm25_answers_new_queries(server, collection, metric, tmp_path):
    smgjax.fit(out=tmp_path / "run", metric=metric, progress=False, **collection)
    assert load(server, tmp_path / "run", tmp_path / "out", depth=260)[1] == 1
    folder = collection["data"]
    (u, v), texts = library.vectors(folder, "first"), oracle.texts(folder, "queries")
    cosines = u @ v.T / np.outer(*(np.linalg.norm(each, axis=1) for each in (u, v)))
    bm25 = oracle.bm25(folder, range(4)) if metric != "cos(u, v)" else np.zeros((4, 1))
    for query, scores in enumerate(bm25 if metric == "bm25" else cosines[:4] + 0.1 * bm25):
        found = ask(server, "smgjax.search", texts[f"q{query}"], query_vector=vector(u[query]), k=5)
        own = [scores[int(each[1:])] for each in found]
        np.testing.assert_allclose(own, np.sort(scores)[::-1][:5], atol=1e-4)


@pytest.mark.parametrize(
    ("documents", "query"),
    [
        (
            ["Crème brûlée", "running shoes", "the β-cells", "O'Neil x2"],
            "CRÈME, the runs of Β-cell x2",
        ),
        (["北京天气", "上海地铁 map", "हिन्दी भाषा", "other words"], "北京的地铁 ＭＡＰ हिन्दी"),
    ],
)
def test_words_are_the_models_whatever_the_servers_locale(server, documents, query, tmp_path):
    documents = {f"d{n}": text for n, text in enumerate([*documents, "more", "filler"])}
    judged = shop.write(tmp_path / "qrels.csv", [(x, x) for x in documents], ("query", "document"))
    texts = {
        "queries": {x: f"{text} about" for x, text in documents.items()},
        "documents": documents,
    }
    smgjax.fit(judged, metric="z(lexical)", out=tmp_path / "run", progress=False, **texts)
    load(server, tmp_path / "run", tmp_path / "out", k=2)
    words = read_model(tmp_path / "run").inputs.words.counts([query])
    (found,) = server.rows(f"SELECT * FROM smgjax.terms_of({literal(query)})")
    assert words.nnz >= 4
    assert dict(zip(*found.values(), strict=True)) == dict(
        zip(words.indices, words.data, strict=True)
    )


def as_admin(server, statement):
    server.psql("-U", "admin", "-c", statement)


@pytest.mark.parametrize("first", ["1", "1-blend", "today's"])
def test_views_and_grants_survive_a_load(server, blended, first, tmp_path):
    server.psql("-c", "DROP SCHEMA IF EXISTS smgjax CASCADE")
    if first != "today's":
        server.psql("-f", HOME / first / "pgvector/load.sql")
    else:
        load(server, blended(timed.SPARSE), tmp_path)
    as_admin(server, "DO $$ BEGIN CREATE ROLE site; EXCEPTION WHEN OTHERS THEN NULL; END $$")
    server.psql(
        *("-c", "CREATE VIEW names AS SELECT id, popular_rank FROM smgjax.items"),
        *("-c", "CREATE VIEW best AS SELECT * FROM smgjax.recommend('u1', 3)"),
        *("-c", "GRANT USAGE ON SCHEMA smgjax TO site"),
        *("-c", "GRANT SELECT ON ALL TABLES IN SCHEMA smgjax TO site"),
    )
    for _ in range(2):
        load(server, run := blended("z(wals(factors=8))"), tmp_path)
    assert len(server.rows("SELECT FROM names")) == len(read_model(run).item_ids)
    expected = smgjax.Recommender(run).recommend("u1", 3).items
    assert tuple(each["item"] for each in server.rows("SELECT * FROM best")) == expected
    as_admin(server, "SET ROLE site; SELECT smgjax.recommend_for('{i3}'), smgjax.recommend('u1')")
    assert (
        len(server.rows("SELECT FROM pg_indexes WHERE schemaname = 'smgjax' AND indexdef ~ 'hnsw'"))
        == 1
    )


def test_a_reader_sees_one_load_or_the_other(server, fitted, blended, tmp_path):
    runs = fitted(shop.L1), blended(EXACT, repeats=True)
    load(server, runs[0], tmp_path)
    question = "SELECT array_agg(item) FROM smgjax.recommend_for('{i3,i4}', 5);"
    before = server.psql("-c", question).stdout
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [server.programs / "psql", "-XAtq"], env=server.environment, **pipes
    ) as reader:

        def read(start=""):
            print(start, question, file=reader.stdin, flush=True)
            return reader.stdout.readline()

        assert read("BEGIN ISOLATION LEVEL REPEATABLE READ;") == before
        load(server, runs[1], tmp_path)
        assert read() == before
        after = read("COMMIT;")
        assert after == server.psql("-c", question).stdout != before
        smgjax.export(runs[0], to="pgvector", out=tmp_path)
        command, seen = [server.programs / "psql", "-Xq", "-f", tmp_path / "load.sql"], set()
        with subprocess.Popen(
            command, env=server.environment, stdout=subprocess.DEVNULL
        ) as loading:
            while loading.poll() is None:
                seen.add(read())
                time.sleep(0.001)
        assert seen <= {before, after} and read() == before
