"""The plain search on queries, with several models, a run, and the judgements of other queries."""

import re
import runpy
import shutil

import numpy as np
import pytest

import smgjax
from smgjax import SmgjaxError
from tests.blending.logs import names_in
from tests.retrieval import library
from tests.retrieval import shelf as oracle

QUICK = {"generations": 1, "population": 6, "progress": False}
OF_JUDGEMENTS = {"similar_queries", "co_relevance", "popularity"}


def rows(result):
    return {each.metric: each for each in (*result.contenders, *result.references)}


def by_trec_eval(collection, run):
    return oracle.measures(oracle.qrels(collection["data"], "test"), run)


def cosines(collection, model):
    u, v = (
        x / np.linalg.norm(x, axis=1)[:, None] for x in library.vectors(collection["data"], model)
    )
    return u @ v.T


def test_each_model_and_run_has_a_row_and_the_first_cosine_is_the_baseline(collection, blended):
    result = blended[1]
    own = {
        f"dense(cos(u, v), name={model})": oracle.as_run(cosines(collection, model))
        for model in ("first", "second")
    } | {"run": oracle.read_run(collection["trec_run"])}
    expected = {name: by_trec_eval(collection, run) for name, run in own.items()}
    first, *others = own
    assert (result.verdict.baseline, result.verdict.outcome) == (first, "better")
    for name in own:
        assert rows(result)[name].test == pytest.approx(expected[name])
    for name in others:
        comparison = rows(result)[name].comparison
        assert comparison.gain == pytest.approx(
            expected[name]["ndcg@10"] - expected[first]["ndcg@10"]
        )
        assert comparison.interval[0] < comparison.gain < comparison.interval[1]


def test_trec_eval_agrees_from_the_run_files(collection, blended):
    out, result = blended
    named = {"winner": result.winner, "unsupervised": result.verdict.unsupervised}
    named |= {"baseline": rows(result)[result.verdict.baseline], "bm25": rows(result)["z(lexical)"]}
    named |= {"rrf": next(x for name, x in rows(result).items() if name.startswith("rrf"))}
    for name, each in named.items():
        run = oracle.read_run(out / f"trec/{name}.run")
        assert by_trec_eval(collection, run) == pytest.approx(each.test)
    assert (out / "trec/dense-second.run").exists()


def test_a_gain_from_judgements_is_called_that_beside_the_best_without_them(blended):
    out, result = blended
    free = result.verdict.unsupervised
    assert names_in(result.winner.metric) & OF_JUDGEMENTS
    assert len(names_in(free.metric)) > 1 and not names_in(free.metric) & OF_JUDGEMENTS
    assert 0 < free.comparison.gain < result.verdict.gain
    assert "needs future queries that are like the judged ones" in result.describe()
    assert "best without judgements" in (out / "report.html").read_text()


def test_the_report_speaks_of_queries(blended):
    page = (blended[0] / "report.html").read_text()
    said = page[page.index("<body") : page.index('id="reproduce"')]
    assert "queries a second" in said and not re.search(r"\busers?\b", said, re.I)


def test_the_formula_without_judgements_owes_them_nothing(collection, blended, tmp_path):
    folder = shutil.copytree(collection["data"], tmp_path / "other")
    lines = "".join(f"q{each}\td{each % 7}\t1\n" for each in library.PARTS["train"])
    (folder / "qrels/train.tsv").write_text(f"query-id\tcorpus-id\tscore\n{lines}")
    free, winner = blended[1].verdict.unsupervised, blended[1].winner
    flags = collection | {"data": folder, "metric": [free.metric, winner.metric]}
    found = smgjax.evaluate(progress=False, **flags).results
    assert found[0].test == pytest.approx(free.test)
    assert found[1].test != pytest.approx(winner.test)


def test_other_test_judgements_change_no_choice(collection, blended, tmp_path):
    folder = shutil.copytree(collection["data"], tmp_path / "other")
    lines = "".join(f"q{each}\td{each % 7}\t1\n" for each in library.PARTS["test"])
    (folder / "qrels/test.tsv").write_text(f"query-id\tcorpus-id\tscore\n{lines}")
    other = smgjax.search(out=tmp_path / "run", **QUICK, **collection | {"data": folder})
    assert other.winner.metric == blended[1].winner.metric


def test_reciprocal_rank_fusion_is_as_published(collection, tmp_path):
    metric = "rrf(dense(name=first)) + rrf(dense(name=second))"
    smgjax.fit(out=tmp_path, metric=metric, progress=False, **collection)
    ranks = [1 + np.argsort(np.argsort(-cosines(collection, x)[300])) for x in ("first", "second")]
    fused = sum(1 / (60 + each) for each in ranks)
    (found,) = smgjax.recommend(tmp_path, users="q300").recommendations
    assert found.scores == pytest.approx([fused[int(each[1:])] for each in found.items])
    assert found.scores == pytest.approx(np.sort(fused)[::-1][:10])


def test_the_winner_is_evaluated_refitted_and_taken_elsewhere(collection, blended, tmp_path):
    out, result = blended
    flags = collection | {"progress": False}
    own = smgjax.evaluate(metric=result.winner.metric, out=tmp_path / "a", **flags).results[0]
    assert own.test == pytest.approx(result.winner.test)
    run = oracle.read_run(tmp_path / "a" / own.run_file)
    assert by_trec_eval(collection, run) == pytest.approx(own.test)
    assert smgjax.evaluate(from_run=out, **flags).results[0].test == pytest.approx(own.test)
    assert smgjax.fit(out, out=tmp_path / "b", progress=False).metric == result.winner.metric
    assert smgjax.explain(result.winner.metric).metric == result.winner.metric
    again = smgjax.search(out=tmp_path / "c", start_from=out, **QUICK, **collection)
    assert "earlier winner" in again.describe()


def as_new(collection, query):
    folder = collection["data"]
    vectors = {name: library.vectors(folder, name)[0][query] for name in ("first", "second")}
    run = oracle.read_run(collection["trec_run"])[f"q{query}"]
    return oracle.texts(folder, "queries")[f"q{query}"], vectors, {"engine": run}


@pytest.mark.parametrize("to", ["numpy", "faiss"])
def test_a_new_query_gets_what_the_known_one_gets(collection, with_every_signal, to, tmp_path):
    assert smgjax.export(with_every_signal, to=to, out=tmp_path).loss == 0
    loaded = smgjax.Recommender(with_every_signal)
    exported = runpy.run_path(tmp_path / "recommender.py")["Recommender"](tmp_path)
    known = smgjax.recommend(with_every_signal, users=["q3", "q301", "q302"]).recommendations
    for each in known:
        text, vectors, runs = as_new(collection, int(each.user[1:]))
        found = loaded.search(text, vectors, runs=runs)
        assert found.items == each.items == tuple(exported.search(text, vectors, runs=runs))
        assert found.scores == pytest.approx(each.scores, abs=1e-3)


def test_the_command_takes_each_models_vector_by_name(collection, with_every_signal):
    text, vectors, _ = as_new(collection, 301)
    flags = [f"{name}={','.join(map(str, each))}" for name, each in vectors.items()]
    result = smgjax.recommend(with_every_signal, query=text, vector=flags)
    expected = smgjax.Recommender(with_every_signal).search(text, vectors)
    assert result.recommendations == (expected,)
    assert any("reads a run, which is 0" in each for each in result.notices)
    with pytest.raises(SmgjaxError, match="--vector=second="):
        smgjax.recommend(with_every_signal, query=text, vector=flags[0])


def test_few_queries_are_cross_validated(shelf, tmp_path):
    result = smgjax.search(out=tmp_path, split="random", folds=2, method="blend", **QUICK, **shelf)
    assert result.verdict.baseline == "dense(cos(u, v))"
    assert "each of 60 queries was tested once" in result.describe()
    assert result.verdict.pooled and (tmp_path / "folds/2/result.json").exists()


def test_a_run_is_checked_against_the_collection(collection, tmp_path):
    (tmp_path / "a.run").write_text("q1 Q0 d1 1 2 x\nq1 Q0 gone 2 1 x\n")
    flags = collection | {"trec_run": tmp_path / "a.run"}
    with pytest.raises(SmgjaxError, match="outside the collection: 'gone'"):
        smgjax.data(**flags)
    notices = smgjax.data(skip_bad_rows=True, **flags).notices
    assert any("no line for 359 of the 360" in each for each in notices)
    with pytest.raises(SmgjaxError, match="is for a log"):
        smgjax.data(item_vectors=collection["document_vectors"][0], **collection)
