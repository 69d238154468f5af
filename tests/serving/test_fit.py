import dataclasses
import json
import shutil

import numpy as np
import pandas as pd
import pytest

import smgjax
from smgjax import SmgjaxError
from smgjax.cli.main import run
from smgjax.models.losses import Loss
from smgjax.runs import files
from smgjax.runs.model import read_model
from tests.commands import small
from tests.serving import shop


def settings_of(out):
    return json.loads((out / "config.json").read_text())["settings"]


def contents(out):
    return {each.name: each.read_bytes() for each in out.iterdir() if each.name != ".lock"}


def choosing(searched, choice, place):
    """A copy of the search whose verdict chose that contender."""
    source, found = searched
    found = dataclasses.replace(found, verdict=dataclasses.replace(found.verdict, choice=choice))
    files.write_json(shutil.copytree(source, place) / "result.json", found.to_dict())
    return place


@pytest.fixture
def loser(searched):
    return next(each for each in searched[1].contenders if each.metric != searched[1].winner.metric)


def test_every_row_is_learned_from(tmp_path):
    frame = pd.DataFrame(shop.pairs(), columns=["user", "item"])
    settings = shop.SETTINGS | {"fixed_epochs": 150, "l2": 0, "split": "random", "test_share": 0.5}
    result = smgjax.fit(frame, out=tmp_path, **settings)
    assert (result.metric, result.pairs, result.validation) == ("dot(u, v)", 600, None)
    saved = read_model(tmp_path)
    best = np.argsort(-saved.model.users @ saved.model.items.T, axis=1)[:, :10]
    assert np.take_along_axis(saved.seen.toarray()[:60], best, axis=1).mean() > 0.98
    assert smgjax.FitResult.read(tmp_path / "result.json") == result
    with pytest.raises(SmgjaxError, match="read a frame"):
        smgjax.fit(tmp_path)


def test_unknown_epochs_are_chosen_on_validation(tmp_path):
    log = shop.write(tmp_path / "shop.csv")
    settings = small.TRAINING | {"epochs": 40, "validate_every": 2, "patience": 4, "k_core": 2}
    (evaluated,) = smgjax.evaluate(log, metric=shop.DISTANCE, test=False, **settings).results
    result = smgjax.fit(log, metric=shop.DISTANCE, out=tmp_path / "run", **settings)
    assert result.settings == evaluated.settings
    assert result.settings["epochs"] < 40
    assert result.validation == evaluated.validation


def test_a_verdicts_choice_is_trained_as_it_was_tuned(searched, loser, tmp_path, capsys):
    source = choosing(searched, loser, tmp_path / "search")
    assert run(["fit", str(source), f"--out={tmp_path}", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["metric"], result["settings"]) == (loser.metric, loser.settings)
    assert (result["users"], result["validation"]) == (60, None)
    assert (settings_of(source)["recipe"], settings_of(tmp_path)["recipe"]) == ("paper", "fast")
    assert read_model(tmp_path).model.items.shape == (40, 8)
    assert smgjax.recommend(tmp_path, users="u1").notices == ()


def test_with_no_verdict_the_winner_is_trained_under_the_searchs_recipe(searched, tmp_path):
    source = shutil.copytree(searched[0], tmp_path / "search")
    winner = searched[1].finalists[0]
    bare = dataclasses.replace(searched[1], verdict=None, contenders=(), winner=winner)
    files.write_json(source / "result.json", bare.to_dict())
    result = smgjax.fit(source, out=tmp_path / "run", progress=False)
    assert (result.metric, result.settings) == (winner.metric, winner.settings)
    assert settings_of(tmp_path / "run")["recipe"] == "paper"


def test_other_settings_than_the_runs_have_their_epochs_chosen_anew(searched, tmp_path):
    source, found = searched
    other = next(each for each in found.contenders if each.metric != found.verdict.choice.metric)
    tuned = smgjax.fit(source, metric=other.metric, out=tmp_path / "a", progress=False)
    assert (tuned.settings, tuned.validation) == (other.settings, None)
    changed = smgjax.fit(source, rate=0.01, out=tmp_path / "b", progress=False)
    assert changed.settings["rate"] == 0.01
    assert changed.validation is not None


def test_a_winner_that_the_verdict_did_not_choose_gets_a_notice(searched, loser, tmp_path):
    for name, choice in ("kept", loser), ("won", searched[1].winner):
        source = choosing(searched, choice, tmp_path / name)
        for result in smgjax.recommend(source, users="u1"), smgjax.export(source):
            assert (f"the verdict chose {choice.metric}" in result.describe()) == (choice is loser)


def test_newer_data_renews_the_folder_and_a_failure_leaves_it_as_it_was(fitted, tmp_path):
    out = shutil.copytree(fitted(shop.DISTANCE), tmp_path / "run")
    newer = [(u.replace("u55", "newcomer"), item) for u, item in shop.pairs()]
    log, before = shop.write(tmp_path / "today.csv", newer), contents(out)
    for mistake, cause in [
        ({"metric": "dot(u, v)"}, "its --metric is -square.*--replace"),
        ({"data": "demo"}, "its --data is"),
        ({"data": tmp_path / "missing.csv"}, "missing.csv"),
        ({"rate": 1e30, "replace": True}, "diverged"),
        ({"metric": "l2_norm(u)"}, "same score"),
        ({"seeds": 3}, "--seed and not --seeds"),
    ]:
        with pytest.raises(SmgjaxError, match=cause):
            smgjax.fit(
                **shop.SETTINGS | {"data": log, "metric": shop.DISTANCE, "out": out} | mistake
            )
        assert contents(out) == before
    assert smgjax.fit(log, metric=shop.DISTANCE, out=out, **shop.SETTINGS).replaced
    found = smgjax.recommend(out, users="newcomer,u55").recommendations
    assert [each.status for each in found] == ["known", "unknown"]
    assert smgjax.fit(out, out=out, progress=False).settings["epochs"] == 6
    assert smgjax.fit(log, out=out, replace=True, **shop.SETTINGS).metric == "dot(u, v)"


def test_a_search_is_never_overwritten(searched):
    before = contents(searched[0])
    with pytest.raises(SmgjaxError, match="a run of `smgjax search`"):
        smgjax.fit(searched[0], out=searched[0], replace=True, progress=False)
    assert contents(searched[0]) == before


def test_a_users_own_loss_must_be_given_again(tmp_path):
    log, loss = shop.write(tmp_path / "shop.csv"), Loss("gap", lambda a, b: (1 + b[0] - a) ** 2)
    first = smgjax.fit(log, loss=loss, out=tmp_path / "a", **shop.SETTINGS)
    with pytest.raises(SmgjaxError, match="your own loss, gap"):
        smgjax.fit(tmp_path / "a", out=tmp_path / "b")
    again = smgjax.fit(tmp_path / "a", loss=loss, out=tmp_path / "b", progress=False)
    assert (again.settings, again.validation) == (first.settings, None)


def test_a_runs_data_is_found_from_another_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shop.write(tmp_path / "shop.csv")
    smgjax.fit("shop.csv", out="first", **shop.SETTINGS)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    shop.write(elsewhere / "shop.csv", shop.pairs()[:300])
    monkeypatch.chdir(elsewhere)
    assert smgjax.fit("../first", out="second", progress=False).pairs == 600


def test_layers_are_refused_where_they_do_nothing(tmp_path):
    with pytest.raises(SmgjaxError, match="--layers"):
        smgjax.fit(shop.write(tmp_path / "shop.csv"), out=tmp_path / "run", layers=2)
