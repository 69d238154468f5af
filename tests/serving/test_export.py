import json
import runpy
import shutil
import subprocess
import sys

import numpy as np
import pytest

import smgjax
from smgjax import SmgjaxError
from smgjax.metrics.parsing import parse
from smgjax.runs.model import read_model
from smgjax.serving import source
from tests.metrics import oracle
from tests.serving import own, shop

WITHOUT_JAX = """
import json, runpy, sys
sys.modules.update(dict.fromkeys(["jax", "jaxlib", "smgjax", "scipy"]))
users, answers = json.load(sys.stdin), []
for folder in sys.argv[1:]:
    recommender = runpy.run_path(folder + "/recommender.py")["Recommender"](folder)
    answers.append([recommender.recommend(user, 5) for user in users])
print(json.dumps(answers))
"""


def opened(out):
    return runpy.run_path(out / "recommender.py")["Recommender"](out)


@pytest.mark.parametrize("to", ["numpy", "faiss", pytest.param("torch", marks=pytest.mark.slow)])
def test_an_export_gives_the_models_top_k_without_jax_or_smgjax(fitted, to, tmp_path):
    pytest.importorskip(to)
    runs, users = [fitted(shop.DISTANCE), fitted(shop.L1)], [*shop.USERS, shop.RARE, "nobody"]
    for name, run in zip("ab", runs, strict=True):
        result = smgjax.export(run, to=to, out=tmp_path / "made", k=5, depth=30)
        assert (result.agreement, result.checked) == (1, 60)
        assert "Agreement with the model's top 5: 100.00%" in result.describe()
        assert result.files == tuple(sorted(each.name for each in (tmp_path / "made").iterdir()))
        assert json.loads((tmp_path / "made" / "export.json").read_text())["format"] == 1
        (tmp_path / "made").rename(tmp_path / name)
    program = [sys.executable, "-c", WITHOUT_JAX, "a", "b"]
    printed = subprocess.check_output(program, input=json.dumps(users), text=True, cwd=tmp_path)
    for run, answers in zip(runs, json.loads(printed), strict=True):
        assert {each["user"]: each["items"] for each in answers[:60]} == shop.top(run, 5)
        others = smgjax.recommend(run, users=users[60:], k=5).recommendations
        assert [tuple(each.values()) for each in answers[60:]] == [
            (each.user, each.status, "popular", list(each.items)) for each in others
        ]


def test_minus_the_squared_distance_is_served_exactly_by_an_inner_product(fitted, tmp_path):
    result = smgjax.export(fitted(shop.DISTANCE), to="faiss", out=tmp_path)
    assert (result.serving, result.width, result.recalls, result.agreement) == ("index", 9, (), 1)
    served = opened(tmp_path)
    u, v = served.users, served.items
    np.testing.assert_allclose(served.scoring.query(u), np.c_[2 * u, -np.ones(60)])
    for vectors in served.index.reconstruct_n(0, 40), served.scoring.item(v):
        np.testing.assert_allclose(vectors, np.c_[v, (v * v).sum(1)], rtol=1e-5)


@pytest.mark.parametrize("metric", [shop.DISTANCE, shop.L1])
def test_faiss_padding_is_never_read_as_the_last_item(fitted, metric, tmp_path):
    smgjax.export(fitted(metric), to="faiss", out=tmp_path)
    served = opened(tmp_path)
    found = {user: served.recommend(user, 100)["items"] for user in shop.USERS}
    assert found == shop.top(fitted(metric), 100)


def test_a_formula_that_does_not_separate_gets_its_measured_recall(fitted, tmp_path):
    run = fitted(shop.L1)
    result = smgjax.export(run, to="faiss", out=tmp_path, k=2, depth=2)
    assert result.serving == "rerank"
    assert "does not separate" in result.describe()
    saved, best, seen = read_model(run), shop.top(run, 2), set(shop.pairs())
    users, items, params, *_ = saved.model
    rough = oracle.evaluate(
        parse(result.retrieved_by), users[:, None], items, params, saved.features
    )
    retrieved = {
        user: [item for item in saved.item_ids[np.argsort(-row)] if (user, item) not in seen]
        for user, row in zip(saved.user_ids.tolist(), rough, strict=False)
    }
    expected = {
        depth: np.mean([item in retrieved[user][:depth] for user in best for item in best[user]])
        for depth in (2, 4, 10, 20, 40)
    }
    assert {each.depth: each.recall for each in result.recalls} == pytest.approx(expected)
    assert result.agreement == pytest.approx(expected[2])
    assert 0.5 < result.agreement < 0.99
    assert "Raise --depth" in result.notices[0]
    chosen = smgjax.export(run, to="faiss", out=tmp_path, k=2)
    assert chosen.depth == min(depth for depth, recall in expected.items() if recall >= 0.99)


def test_the_check_notices_a_wrong_export(fitted, tmp_path, monkeypatch):
    written = source.numpy_source
    monkeypatch.setattr(source, "numpy_source", lambda *a: written(*a).replace("-square", "square"))
    result = smgjax.export(fitted(shop.DISTANCE), out=tmp_path)
    assert result.agreement == 0
    assert "departs from the model" in result.notices[0]


def test_tied_items_agree(fitted, tmp_path):
    result = smgjax.export(fitted("-sqrt(dot(u, v))"), to="faiss", out=tmp_path, k=3)
    assert (result.serving, result.agreement) == ("index", 1)


@pytest.mark.slow
def test_a_users_own_operator_is_exported(fitted, tmp_path):
    run = fitted("-l2_norm(larger(u, v))", operators=(own.LARGER,))
    assert smgjax.export(run, out=tmp_path / "a", operators=own.LARGER).agreement == 1


def test_only_an_earlier_export_is_overwritten(fitted, tmp_path):
    run = fitted(shop.DISTANCE)
    (tmp_path / "scoring.py").write_text("mine")
    with pytest.raises(SmgjaxError, match=r"scoring\.py that is not an export's"):
        smgjax.export(run, out=tmp_path)
    (tmp_path / "scoring.py").rename(tmp_path / "notes.txt")
    assert [each.name for each in tmp_path.iterdir()] == ["notes.txt"]
    for each in fitted(shop.L1), run:
        smgjax.export(each, out=tmp_path)
    assert opened(tmp_path).recommend("u1")["items"] == shop.top(run, 10)["u1"]
    assert (tmp_path / "notes.txt").read_text() == "mine"
    with pytest.raises(SmgjaxError, match="an export to numpy"):
        smgjax.export(run, to="pgvector", out=tmp_path)


def test_an_export_refuses_a_busy_folder_and_clears_up_after_a_killed_one(fitted, tmp_path):
    run, out = fitted(shop.DISTANCE), tmp_path / "out"
    half_done = f"""
import pathlib
from smgjax.serving.destination import staging
with staging(pathlib.Path({str(out)!r}), "numpy") as place:
    (place / "half.npz").write_text("half")
    input("written\\n")
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", half_done], text=True, **pipes) as other:
        assert other.stdout.readline() == "written\n"
        with pytest.raises(SmgjaxError, match="Another export is writing"):
            smgjax.export(run, out=out)
        other.kill()
    assert len(list(out.rglob("half.npz"))) == 1
    written = smgjax.export(run, out=out).files
    assert sorted(each.name for each in out.rglob("*")) == sorted(written)
    assert "half.npz" not in written


def test_a_mixed_or_newer_export_is_refused(fitted, tmp_path):
    for name, metric in ("a", shop.DISTANCE), ("b", shop.L1):
        smgjax.export(fitted(metric), out=tmp_path / name)
    shutil.copy(tmp_path / "b" / "embeddings.npz", tmp_path / "a")
    with pytest.raises(ValueError, match="another export"):
        opened(tmp_path / "a")
    (tmp_path / "b" / "export.json").write_text('{"format": 2}')
    with pytest.raises(ValueError, match="format 2"):
        opened(tmp_path / "b")
