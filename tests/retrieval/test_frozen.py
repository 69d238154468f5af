"""`evaluate` and `search` over given vectors, against NumPy and trec_eval."""

import shutil

import numpy as np
import pytest

import smgjax
from experiments.lecture.generated import write_vectors
from smgjax import SmgjaxError
from tests.commands import small
from tests.retrieval import shelf as oracle
from tests.retrieval.shelf import SEARCH

MIX = "cos(u, v) + 0.2 * lexical"


def evaluate(flags, **settings):
    return smgjax.evaluate(**flags | settings, progress=False).results


@pytest.mark.parametrize("schedule", ["auto", pytest.param("vmap", marks=pytest.mark.slow)])
def test_figures_are_trec_evals_from_the_scores_and_from_the_run_files(shelf, tmp_path, schedule):
    folder, l1 = shelf["data"], "lexical - l1_distance(unit(u), unit(v))"
    asked = {"metric": ["cos(u, v)", MIX, l1], "baseline": ["bm25", "popularity", "wals"]}
    *results, skipped = evaluate(shelf, out=tmp_path, schedule=schedule, **asked)
    judgements, cosines, lexical = (
        oracle.qrels(folder, "test"),
        oracle.cosines(folder),
        oracle.bm25(folder),
    )
    u, v = (oracle.vectors(folder, side)[1] for side in ("query", "document"))
    u, v = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (u, v))
    exact = cosines, cosines + 0.2 * lexical, lexical - np.abs(u[:, None] - v).sum(axis=-1)
    for found, scores in zip(results, exact, strict=False):
        assert found.test == pytest.approx(oracle.measures(judgements, oracle.as_run(scores)))
    for found in results:
        run = oracle.read_run(tmp_path / found.run_file)
        assert found.test == pytest.approx(oracle.measures(judgements, run))
    assert oracle.read_run(tmp_path / results[3].run_file)["q41"]["d41"] == pytest.approx(
        lexical[41, 41]
    )
    assert skipped.status == "skipped"


def test_a_pool_is_reranked_and_nothing_else(shelf, tmp_path):
    folder, allowed = shelf["data"], np.random.default_rng(0).random((60, 90)) < 0.2
    lines = (f"q{q} Q0 d{d} 1 0 mine\n" for q, d in zip(*allowed.nonzero(), strict=True))
    (tmp_path / "run").write_text("".join(lines))
    (found,) = evaluate(shelf, metric=MIX, pool_run=tmp_path / "run")
    scores = np.where(allowed, oracle.cosines(folder) + 0.2 * oracle.bm25(folder), -np.inf)
    expected = oracle.measures(oracle.qrels(folder, "test"), oracle.as_run(scores))
    assert found.test == pytest.approx(expected)


def test_copies_of_a_document_fall_as_in_trec_eval(shelf):
    folder = shelf["data"]
    (ids, v), texts = oracle.vectors(folder, "document"), oracle.texts(folder, "corpus")
    source = np.arange(90) // 2 * 2
    copies = {name: texts[ids[each]] for name, each in zip(ids, source, strict=True)}
    (found,) = evaluate(
        shelf, metric=["cos(u, v)"], documents=copies, document_vectors=(ids, v[source])
    )
    run = oracle.as_run(oracle.cosines(folder)[:, source])
    run = {q: dict(sorted(each.items(), reverse=True)) for q, each in run.items()}
    assert found.test == pytest.approx(oracle.measures(oracle.qrels(folder, "test"), run))


@pytest.mark.slow
def test_weights_learn_which_dimensions_are_noise(tmp_path):
    flags = write_vectors(tmp_path, 2000, 600, 32) | {"pool": 50, "rate": 0.03}
    plain, weighted = evaluate(flags, metric=["dot(u, v)", "dot(u * weights, v)"])
    assert weighted.test["ndcg@10"] > plain.test["ndcg@10"] + 0.05


def test_a_search_finds_the_hybrid_and_judges_it_against_cosine(shelf, searched):
    out, result = searched
    verdict, names = result.verdict, [each.metric for each in result.contenders]
    assert (verdict.outcome, verdict.baseline) == ("better", "cos(u, v)")
    assert "lexical" in result.winner.metric and "it beats cosine" in verdict.sentences[0]
    assert [each.metric for each in result.references] == ["popularity", "bm25"]
    mix = result.contenders[3]
    assert mix.trainings > 3 and mix.metric != "cos(u, v) + 0.05 * lexical" and len(names) >= 5
    rare, common = verdict.breakdown.by_rarity
    assert (rare.count, common.count) == (15, 5)
    assert rare.winner - rare.baseline > common.winner - common.baseline
    page = (out / "report.html").read_text()
    assert "Gain with and without rare terms" in page and "60 queries, 90 documents" in page
    found = oracle.measures(
        oracle.qrels(shelf["data"], "test"), oracle.read_run(out / "trec/baseline.run")
    )
    assert result.contenders[1].test == pytest.approx(found)


def test_a_search_never_sees_the_test_judgements(shelf, searched, tmp_path):
    folder = shutil.copytree(shelf["data"], tmp_path / "data")
    rows = (f"q{q}\td{d}\t1\n" for q in range(40, 60) for d in range((q + 1) % 6, 90, 6))
    (folder / "qrels" / "test.tsv").write_text("query-id\tcorpus-id\tscore\n" + "".join(rows))
    other = smgjax.search(out=tmp_path / "run", **shelf | {"data": folder}, **SEARCH)
    assert small.history(tmp_path / "run") == small.history(searched[0])
    assert other.winner.metric == searched[1].winner.metric
    assert other.winner.test["ndcg@10"] < 0.2


@pytest.mark.slow
def test_few_queries_are_cross_validated(shelf, tmp_path):
    judgements = oracle.qrels(shelf["data"], "train", "dev", "test")
    rows = (f"{q} 0 {d} {grade}\n" for q in judgements for d, grade in judgements[q].items())
    (tmp_path / "qrels").write_text("".join(rows))
    flags = shelf | {"data": tmp_path / "qrels", "folds": 2}
    expected = oracle.measures(judgements, oracle.as_run(oracle.cosines(shelf["data"])))
    (found,) = evaluate(flags, out=tmp_path / "a")
    assert found.test == pytest.approx(expected)
    assert oracle.measures(
        judgements, oracle.read_run(tmp_path / "a" / found.run_file)
    ) == pytest.approx(expected)
    settings = SEARCH | {"against": "dot(u, v)", "generations": 0, "population": 2}
    result = smgjax.search(out=tmp_path / "b", **flags, **settings)
    runs = [
        oracle.read_run(tmp_path / f"b/trec/{name}.run")
        | oracle.read_run(tmp_path / f"b/folds/2/trec/{name}.run")
        for name in ("winner", "baseline")
    ]
    winner, baseline = (oracle.measures(judgements, each)["ndcg@10"] for each in runs)
    assert result.verdict.gain == pytest.approx(winner - baseline)
    assert "each of 60 queries was tested once" in result.verdict.sentences[2]
    assert "There is no text" in result.notices[0]
    assert not any("lexical" in each["metric"] for each in small.history(tmp_path / "b"))


def test_a_run_is_evaluated_on_another_collection_as_it_is(shelf, fitted):
    run = fitted(metric=MIX, fixed_epochs=1)
    folder = shelf["data"]
    ids, u = oracle.vectors(folder, "query")
    own, cosine = evaluate(shelf, from_run=run, query_vectors=(ids, -u))
    scores = 0.2 * oracle.bm25(folder) - oracle.cosines(folder)
    assert own.test == pytest.approx(
        oracle.measures(oracle.qrels(folder, "test"), oracle.as_run(scores))
    )
    assert (own.metric, cosine.metric, own.validation) == (MIX, "cos(u, v)", None)
    with pytest.raises(SmgjaxError, match="vectors of 8 dimensions, and this data has none"):
        evaluate({"data": folder}, from_run=run)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"encoder": "lightgcn"}, "a held-out query has none"),
        ({"baseline": "transcf"}, "a held-out query has none"),
        ({"dimensions": 16}, "The vectors have 8 dimensions"),
        ({"terms": "words"}, "for encoders that read text"),
        ({"encoder": "dssm", "loss": "none"}, "would learn nothing"),
        ({"encoder": "vae", "negative_sampling": "hard"}, "takes none"),
        ({"encoder": "frozen", "query_vectors": None, "document_vectors": None}, "--text_model"),
        ({"data": "demo"}, "demo is a log"),
    ],
)
def test_what_makes_no_sense_is_refused(shelf, settings, message):
    with pytest.raises(SmgjaxError, match=message):
        evaluate(shelf, **settings)


@pytest.mark.parametrize("settings", [{"metric": MIX}, {"encoder": "hashing"}])
def test_a_log_has_no_text(settings):
    with pytest.raises(SmgjaxError, match=r"no text|has none"):
        evaluate({"data": "demo"}, **settings)


def test_nfcorpus_gives_the_published_figures(real_data):
    folder = real_data / "nfcorpus"
    flags = {
        "query_vectors": f"{folder}/minilm_queries.npz",
        "document_vectors": f"{folder}/minilm_documents.npz",
    }
    asked = {
        "metric": ["cos(u, v)", "cos(u, v) + 0.03 * lexical"],
        "baseline": ["popularity", "bm25"],
    }
    *found, bm25 = (each.test["ndcg@10"] for each in evaluate(flags, data="nfcorpus", **asked))
    assert found == pytest.approx([0.3159, 0.3518, 0.0732], abs=5e-5)
    assert bm25 == pytest.approx(0.321, abs=0.001)
