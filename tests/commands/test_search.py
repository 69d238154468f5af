import dataclasses
import json

import numpy as np
import pytest
import scipy.sparse

import smgjax
from smgjax.datasets.load import load
from smgjax.metrics.parsing import parse
from smgjax.runs.model import read_model
from smgjax.searching.config import METHOD_NAMES
from smgjax.searching.methods import METHODS
from tests.commands import small
from tests.metrics import oracle


def test_the_best_three_stand_beside_the_dot_product(es_run):
    out, result = es_run
    rows = small.history(out)
    scored = sorted(
        (row for row in rows if row["status"] == "ok"), key=lambda r: (-r["fitness"], r["size"])
    )
    assert [each.metric for each in result.finalists] == [
        *(r["metric"] for r in scored[:3]),
        "dot(u, v)",
    ]
    assert result.winner == max(result.finalists[:3], key=lambda each: each.validation["ndcg@5"])
    assert set(result.winner.test) == {"recall@5", "ndcg@5"}
    assert result.trained == len(scored) <= 6 + 3 * 4
    assert [sum(row["generation"] == number for row in rows) for number in (1, 2, 3)] == [4, 4, 4]
    assert 0 < result.seconds.search < result.seconds.total


def test_the_folder_holds_the_run(es_run, log):
    out, result = es_run
    config = json.loads((out / "config.json").read_text())
    assert config["fingerprint"] == smgjax.data(log).fingerprint
    assert (config["format"], config["settings"]["seed"]) == (1, 0)
    assert {"jax", "smgjax", "python"} <= set(config["versions"])
    assert smgjax.SearchResult.read(out / "result.json") == result


def test_the_saved_model_gives_the_reported_test_recall(es_run, log):
    out, result = es_run
    saved, final = read_model(out), load(log).final()
    scores = oracle.evaluate(parse(saved.metric), saved.model.users[:, None], saved.model.items)
    scores[final.train.nonzero()] = -np.inf
    held = final.held_out.toarray()
    hits = np.take_along_axis(held, np.argsort(-scores, axis=1)[:, :5], axis=1)
    assert (hits.sum(1) / held.sum(1)).mean() == pytest.approx(result.winner.test["recall@5"])


def test_the_papers_settings_are_the_defaults():
    config = smgjax.searching.config.SearchConfig(method="es").completed()
    assert (config.population, config.generations, config.mutation_ratio) == (50, 100, 0.7)
    assert (config.proxy_epochs, config.mec, config.language) == (10, True, "paper")
    assert ("blend", *METHODS) == METHOD_NAMES


@pytest.mark.parametrize("settings", [small.ES, small.RACE], ids=["es", "race"])
def test_the_test_pairs_cannot_reach_any_choice(log, tmp_path, settings, es_run, race_run):
    out, first = es_run if settings is small.ES else race_run
    data = load(log)
    free = 1 - (data.train + data.validation).toarray()
    other = np.zeros_like(free)
    other[np.arange(len(free)), free.argmax(axis=1)] = 1
    changed = dataclasses.replace(data, test=scipy.sparse.csr_array(other))
    second = smgjax.search(changed, out=tmp_path, **settings)

    def choices(result):
        everyone = (result.winner, *result.finalists, *result.contenders, *result.references)
        return [(each.metric, each.settings, each.validation) for each in everyone]

    assert small.history(tmp_path) == small.history(out)
    assert choices(second) == choices(first)
    assert second.winner.test != first.winner.test


@pytest.mark.parametrize("method", ["surrogate", "full", "random", "reinforce"])
def test_each_method_runs_and_replays(log, tmp_path, brief_surrogate, method):
    settings = small.ES | {"method": method}
    result = smgjax.search(log, out=tmp_path, **settings)
    rows = small.history(tmp_path)
    assert result.trained == (6 if method == "surrogate" else 6 + 3 * 4)
    assert (tmp_path / "surrogate.npz").exists() == (method == "surrogate")
    assert any(row["status"] == "predicted" for row in rows) == (method == "surrogate")
    assert (result.surrogate is not None) == (method == "surrogate")
    (tmp_path / "result.json").unlink()
    assert small.findings(smgjax.search(log, out=tmp_path, **settings)) == small.findings(result)


def test_trainings_bounds_a_search(log, tmp_path):
    settings = small.ES | {"method": "random", "trainings": 11}
    assert smgjax.search(log, out=tmp_path, **settings).trained == 11


def test_mec_is_a_switch(log, tmp_path):
    settings = small.ES | {"levels": 1, "population": 12, "generations": 0}
    checked = smgjax.search(log, out=tmp_path / "on", **settings)
    unchecked = smgjax.search(log, out=tmp_path / "off", **settings, mec=False)
    # One level over u and v gives a dot product, a cosine and two distances.
    assert (checked.trained, unchecked.trained) == (4, 12)


@pytest.mark.parametrize("kernels", ["auto", "jax"])
@pytest.mark.slow
def test_more_generations_compile_nothing(log, tmp_path, compilations, kernels):
    smgjax.search(log, out=tmp_path, **small.ES | {"generations": 0, "kernels": kernels})
    compilations.clear()
    result = smgjax.search(log, out=tmp_path, **small.ES | {"generations": 4, "kernels": kernels})
    assert result.trained > 12
    assert compilations == []


def test_a_search_in_which_every_candidate_fails_says_so(log, tmp_path):
    with pytest.raises(smgjax.SmgjaxError, match="Every candidate failed"):
        smgjax.search(log, out=tmp_path, **small.ES | {"rate": 1e30, "l2": 1e30})
    assert {row["status"] for row in small.history(tmp_path)} <= {"diverged", "equivalent"}
    assert not (tmp_path / "result.json").exists()


def test_progress_shows_the_generation_the_best_and_the_time_left(log, tmp_path, capsys, es_run):
    smgjax.search(log, out=tmp_path, **small.ES | {"progress": True})
    shown = capsys.readouterr()
    assert f"Generation 3/3, best {es_run[1].progress.timeline[-1].fitness:.4f}" in shown.err
    assert "00:00 left" in shown.err
    assert shown.out == ""


def test_the_front_has_no_formula_that_a_smaller_one_matches(race_run):
    front = race_run[1].progress.front
    assert [each.size for each in front] == sorted({each.size for each in front})
    assert [each.fitness for each in front] == sorted({each.fitness for each in front})
    assert front[-1].fitness == max(row["fitness"] or 0 for row in small.history(race_run[0]))
