"""What each release stored opens whole. Those folders are never made again, or edited."""

import json
import shutil

import pytest

import smgjax
from smgjax.runs.files import FORMAT
from tests.commands import small
from tests.release import stored


@pytest.fixture(params=range(1, FORMAT + 1))
def old(request, tmp_path):
    return shutil.copytree(stored.HOME / str(request.param), tmp_path / "old")


def within(part, whole):
    """Whether `whole` is `part`, apart from any further keys."""
    if isinstance(part, dict):
        return all(within(value, whole[key]) for key, value in part.items() if key != "format")
    if isinstance(part, list):
        return len(part) == len(whole) and all(map(within, part, whole))
    return part == whole


@pytest.mark.parametrize("run", ["search", "fit", "evaluate"])
def test_a_result_is_read_with_every_field(old, run):
    result = getattr(smgjax, f"{run.title()}Result").read(old / run)
    assert within(json.loads((old / run / "result.json").read_text()), result.to_dict())
    assert "log.csv" in result.describe()


@pytest.mark.parametrize("run", stored.ASKED)
def test_a_model_recommends_as_it_did(old, run):
    found = smgjax.recommend(old / run, k=3, **stored.ASKED[run]).recommendations
    then = json.loads((old / "answers.json").read_text())[run]
    assert [list(each.items) for each in found] == [each["items"] for each in then]
    assert found[0].scores == pytest.approx(then[0]["scores"], rel=1e-4)


def test_a_finished_search_is_returned_untrained(old, monkeypatch):
    monkeypatch.delattr("smgjax.training.population.fit_group")
    before = smgjax.SearchResult.read(old / "search")
    again = smgjax.search(old / "log.csv", out=old / "search", **stored.SEARCH)
    assert (again.verdict, again.seconds) == (before.verdict, before.seconds)


def test_an_unfinished_search_goes_on_from_its_trainings(old, monkeypatch):
    before = small.history(old / "unfinished")
    with monkeypatch.context() as patch:
        patch.setattr("smgjax.training.population.fit_group", _only_models())
        smgjax.search(
            old / "log.csv", out=old / "unfinished", **stored.UNFINISHED | {"generations": 1}
        )
    smgjax.search(old / "log.csv", out=old / "unfinished", **stored.UNFINISHED)
    after = small.history(old / "unfinished")
    assert len(after) > len(before) and within(before, after[: len(before)])


def _only_models():
    """Trains only what a checkpoint does not keep."""
    from smgjax.training.population import fit_group

    def checked(*arguments):
        assert all("model" in job.keep for job in arguments[-2])
        return fit_group(*arguments)

    return checked


def test_a_search_is_reported_exported_refitted_and_started_from(old, tmp_path):
    verdict = smgjax.SearchResult.read(old / "search").verdict
    assert smgjax.report(old / "search").finished
    assert not smgjax.report(old / "unfinished").finished
    assert smgjax.export(old / "search", out=old / "export").agreement == 1
    fitted = smgjax.fit(old / "search", out=tmp_path / "fit", progress=False)
    assert (fitted.metric, fitted.pairs) == (verdict.choice.metric, 600)
    settings = stored.SEARCH | {"generations": 0, "start_from": old / "search"}
    later = smgjax.search(old / "log.csv", out=tmp_path / "later", **settings)
    assert any(line.startswith("The earlier winner") for line in later.verdict.sentences)


@pytest.mark.slow
def test_a_fit_is_renewed_by_its_own_command(old):
    assert smgjax.fit(old / "log.csv", out=old / "fit", **stored.FIT).replaced


@pytest.fixture(params=range(1, FORMAT + 1))
def blends(request, tmp_path):
    return shutil.copytree(stored.HOME / f"{request.param}-blend", tmp_path / "old")


@pytest.mark.parametrize("run", stored.ASKED_OF_BLENDS)
def test_a_blend_recommends_as_it_did(blends, run):
    found = smgjax.recommend(blends / run, k=3, **stored.ASKED_OF_BLENDS[run]).recommendations
    then = json.loads((blends / "answers.json").read_text())[run]
    assert [list(each.items) for each in found] == [each["items"] for each in then]
    assert found[0].scores == pytest.approx(then[0]["scores"], rel=1e-3)
    assert smgjax.export(blends / run).agreement == 1


def test_a_blend_search_is_read_returned_reported_and_refitted(blends, tmp_path):
    result = smgjax.search(blends / "log.csv", out=blends / "search", **stored.BLEND)
    stored_result = json.loads((stored.HOME / "1-blend/search/result.json").read_text())
    assert within(stored_result | {"out": result.out}, result.to_dict())
    assert smgjax.report(blends / "search").finished
    fitted = smgjax.fit(blends / "search", out=tmp_path / "fit", progress=False)
    assert fitted.metric == result.verdict.choice.metric
